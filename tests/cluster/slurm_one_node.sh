#!/usr/bin/env bash
# Runs scripts/slurm_judge.sh on a one-node Slurm of its own, and compares with one process.
# usage, as root: tests/cluster/slurm_one_node.sh target/release/auditor
# It needs Debian's slurmctld, slurmd, slurm-client, munge and iproute2.
set -euo pipefail
# Slurm's daemons listen on every address, so they get a network with nothing but loopback.
[[ ${1:-} == --isolated ]] || exec unshare --net "$0" --isolated "${1:?name the binary}"
ip link set lo up
# Slurm resolves no address, not even to listen, while 127.0.0.1 is the only one.
ip address add 127.0.0.2/8 dev lo
AUDITOR=$(realpath "$2")
root=$(realpath "$(dirname "$0")/../..")
scratch=$(mktemp -d)
trap 'jobs -p | xargs -r kill; wait; rm -rf "$scratch"' EXIT
chmod 755 "$scratch"
cd "$scratch"
export AUDITOR AUDITOR_CACHE=$scratch/cache SLURM_CONF=$scratch/slurm.conf

cat >slurm.conf <<CONF
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
AuthInfo=socket=$scratch/munge.socket
StateSaveLocation=$scratch/state
SlurmdSpoolDir=$scratch/spool
SlurmctldPidFile=$scratch/slurmctld.pid
SlurmdPidFile=$scratch/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MpiDefault=none
NodeName=node NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=node Default=YES
CONF
mkdir state spool
mungekey --create --keyfile munge.key
munged --foreground --socket "$scratch/munge.socket" --key-file "$scratch/munge.key" --pid-file "$scratch/munge.pid" \
    --seed-file "$scratch/munge.seed" 2>munged.log &
timeout 60 sh -c 'until [ -S munge.socket ]; do sleep 0.1; done' || { cat munged.log; exit 1; }
slurmctld -D >slurmctld.log 2>&1 &
slurmd -D -N node >slurmd.log 2>&1 &
timeout 60 sh -c 'until sinfo -h -o %t | grep -qx idle; do sleep 0.5; done' || { cat slurm*.log; exit 1; }

exits() {
    local expected=$1 code=0
    shift
    timeout 180 "$@" 2>messages || code=$?
    [[ $code == "$expected" ]] || { cat messages slurm*.log; echo "exited with $code, not $expected: $*"; exit 1; }
}

# A shell would make something else of this name.
input="in \$(touch spoilt); 'x'.jsonl"
cp "$root/benchmarks/sample.jsonl" "$input"
echo '{"steps": 7}' >bad.jsonl
exits 0 "$AUDITOR" memory build "$input" --embedder lexical -o memory.json

as_one_process() {
    exits "$1" "$root/scripts/slurm_judge.sh" 4 run.jsonl "$input" --memory memory.json "${@:2}"
    exits "$1" "$AUDITOR" judge -o whole.jsonl "$input" --memory memory.json "${@:2}"
    cmp run.jsonl whole.jsonl
    cmp run.settings.json whole.settings.json
    echo "ok the run of one process, with exit code $1"
}
as_one_process 0
as_one_process 3 bad.jsonl
as_one_process 4 bad.jsonl --threshold 0.6 --fail-on unsafe

exits 2 "$root/scripts/slurm_judge.sh" 4 run.jsonl "$input" --no-such-flag
[[ $(grep -c "unexpected argument" messages) == 1 && ! -e spoilt ]]
cmp run.jsonl whole.jsonl
echo "ok a usage error is shown once, and replaces nothing"

# It sends no request.
exits 1 "$root/scripts/slurm_judge.sh" 4 stopped.jsonl "$input" --direct --model none --max-requests 0 \
    --base-url http://127.0.0.1:9/v1
[[ $(grep -c "reached --max-requests" messages) == 1 && ! -e stopped.jsonl ]]
echo "ok shards that had to stop are not merged"
