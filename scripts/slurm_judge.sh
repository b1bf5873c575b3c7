#!/usr/bin/env bash
# Judges one input as a Slurm array of shards, merges them in a dependent job, and waits for that job's exit code.
# usage: scripts/slurm_judge.sh SHARDS RUN.jsonl INPUT... [FLAGS OF auditor judge]
# AUDITOR names the binary, and CPUS_PER_SHARD is 1 unless set. sbatch reads SBATCH_PARTITION, SBATCH_TIMELIMIT and so on.
# Limits such as --concurrency and --max-cost are for each shard. docs/clusters.md has the rest.
set -euo pipefail
auditor=${AUDITOR:-auditor}

fail() {
    echo "error: $2" >&2
    exit "$1"
}

submit() {
    [[ $# -ge 3 && $1 =~ ^[1-9][0-9]*$ ]] || fail 2 "usage: $0 SHARDS RUN.jsonl INPUT... [FLAGS OF auditor judge]"
    local count=$1 output=$2 parts array code=0
    shift 2
    for word in "$@"; do
        case ${word%%=*} in - | --dry-run | --batch-out) fail 2 "${word%%=*} needs one process" ;; esac
    done
    command -v "$auditor" >/dev/null || fail 2 "cannot find the program $auditor; name it in AUDITOR"
    # `merge` would refuse it too, but only after all the work.
    [[ ! -e $output || -e ${output%.jsonl}.settings.json ]] || fail 2 "$output exists, and is not an earlier run"

    # A new folder each time, so that no earlier shard is merged.
    mkdir -p -- "$(dirname -- "$output")"
    parts=$(mktemp -d "$(realpath -- "$output").shards-XXXXXX")
    local logs=${parts//%/%%} common=(--parsable --export=ALL --ntasks=1)
    array=$(sbatch "${common[@]}" --job-name=auditor-shard --output="$logs/%a.log" --array="1-$count" --requeue \
        --cpus-per-task="${CPUS_PER_SHARD:-1}" "$0" --as-shard "$count" "$parts" "$@")
    echo "the shards are job ${array%%;*}, and their logs are in $parts" >&2
    sbatch "${common[@]}" --job-name=auditor-merge --output="$logs/merge.log" --dependency="afterany:${array%%;*}" \
        --wait "$0" --as-merge "$count" "$parts" "$output" >/dev/null || code=$?
    cat "$parts/merge.log" >&2
    exit "$code"
}

shard() {
    local count=$1 part=$2/$SLURM_ARRAY_TASK_ID code=0
    shift 2
    # Home directories are often on NFS, where SQLite's locks are not safe.
    if [[ -z ${AUDITOR_CACHE:-} ]]; then
        export AUDITOR_CACHE=/var/tmp/agent-auditor-$UID
        (umask 077 && mkdir -p "$AUDITOR_CACHE")
        [[ -O $AUDITOR_CACHE && ! -L $AUDITOR_CACHE ]] || fail 1 "$AUDITOR_CACHE is another user's; set AUDITOR_CACHE"
    fi
    # Slurm may be running this task again.
    rm -f "$part".{code,jsonl,settings.json}
    RAYON_NUM_THREADS=${SLURM_CPUS_PER_TASK:-1} \
        "$auditor" judge --shard "$SLURM_ARRAY_TASK_ID/$count" -o "$part.jsonl" "$@" || code=$?
    echo "$code" >"$part.code"
    # 3 and 4 are about the shard's rows, all of which are there.
    [[ $code == [034] ]] || exit "$code"
}

merge() {
    local count=$1 parts=$2 output=$3 worst=0 shards=() code
    for ((number = 1; number <= count; number++)); do
        code=$(cat "$parts/$number.code" 2>/dev/null) || code=1
        if [[ $code != [034] ]]; then
            cat "$parts/$number.log" >&2 || true
            fail $((code == 2 ? 2 : 1)) "shard $number/$count did not finish"
        fi
        worst=$((code > worst ? code : worst))
        shards+=("$parts/$number.jsonl")
    done
    code=0
    "$auditor" --no-config merge --output="$output" "${shards[@]}" || code=$?
    [[ $code == [03] ]] || exit 1
    rm "${shards[@]}"
    exit $((code > worst ? code : worst))
}

case ${1:-} in
--as-shard) shard "${@:2}" ;;
--as-merge) merge "${@:2}" ;;
*) submit "$@" ;;
esac
