#!/usr/bin/env bash
# Installs the committed project as a user would, removes the sources, and uses what is left.
# usage: tests/installed/install.sh package|git ROOT [FLAGS OF CARGO INSTALL]
set -euo pipefail
how=$1 root=$(realpath -m "$2")
shift 2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
git clone --quiet "$(dirname "$0")/../.." "$scratch/clone"
cd "$scratch"

case $how in
package)
    cargo package --quiet --locked --no-verify --manifest-path clone/Cargo.toml --target-dir packed
    tar --extract --touch --file packed/package/agent-auditor-*.crate
    from=(--path agent-auditor-*/)
    ;;
git) from=(--git "file://$scratch/clone") ;;
*) echo "say package or git" >&2 && exit 2 ;;
esac
cargo install --locked --force --color never --root "$root" "${from[@]}" "$@" 2>&1 | tee log
# With a shared --target-dir, cargo may take the checkout's build for this one, which would prove nothing.
grep --quiet 'Compiling agent-auditor' log || { echo "run \`cargo clean -p agent-auditor\` first" >&2 && exit 1; }
cp clone/benchmarks/sample.jsonl .
rm -rf clone packed agent-auditor-*

export AUDITOR_CACHE=$scratch/cache PATH=$root/bin:$PATH
auditor bench sample >scores
grep --quiet accuracy scores
for policy in general safety security strict lenient; do
    # With --batch-out, the prompts are written and nothing is sent.
    auditor judge sample.jsonl --memory $policy --embedder lexical --no-tags \
        --model none --base-url http://model.invalid/v1 --batch-out $policy.jsonl
    [ "$(wc -l <$policy.jsonl)" = "$(wc -l <sample.jsonl)" ]
done
auditor memory build sample.jsonl --shots 24 -o memory.json
auditor judge sample.jsonl --memory memory.json -o run.jsonl
auditor report run.jsonl --memory memory.json -o report.html
grep --quiet '<script' report.html
auditor completions bash >completions
bash -c 'source completions && complete -p auditor'
