#!/usr/bin/env bash
# Installs the committed Python package in a clean environment, removes the sources, and uses what is left.
# usage: tests/installed/pip_install.sh git | wheel FOLDER_FOR_THE_WHEEL
set -euo pipefail
here=$(realpath "$(dirname "$0")")
how=$1 wheels=$(realpath -m "${2:-.}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
git clone --quiet "$here/../.." "$scratch/clone"
cd "$scratch"
python3 -m venv environment
pip=(environment/bin/pip --quiet --disable-pip-version-check)

case $how in
wheel)
    "${pip[@]}" wheel --no-deps --wheel-dir built clone/python
    "${pip[@]}" install built/agent_auditor-*-abi3-*.whl
    mkdir -p "$wheels" && cp built/*.whl "$wheels"
    ;;
git) "${pip[@]}" install "git+file://$scratch/clone#subdirectory=python" ;;
*) echo "say wheel or git" >&2 && exit 2 ;;
esac
cp clone/benchmarks/sample.jsonl "$here/main_job.py" .
rm -rf clone built
environment/bin/python main_job.py sample.jsonl
