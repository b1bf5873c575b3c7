#!/usr/bin/env bash
# Fails if the public Rust API breaks a program that was written against a release.
# Usage: released.sh CARGO_SEMVER_CHECKS
set -euo pipefail
cd "$(dirname "$0")/../.."

releases=(7062b3f)
work="$PWD/target/api"

# The API of the crate in a folder, as rustdoc's JSON. The tool could build this itself, but it
# would compile every dependency again, twice.
describe() {
    RUSTC_BOOTSTRAP=agent_auditor cargo rustdoc --quiet --locked --lib \
        --manifest-path "$1/Cargo.toml" --target-dir "$PWD/target" -- \
        -Z unstable-options --output-format json --document-private-items --document-hidden-items \
        --cap-lints allow
    mv target/doc/agent_auditor.json "$2"
}

rm -rf "$work"
mkdir -p "$work"
describe . "$work/current.json"
for release in "${releases[@]}"; do
    if [ "$(git rev-parse --is-shallow-repository)" = true ] && ! git cat-file -e "$release"; then
        echo "NOT CHECKED against $release, which this shallow clone lacks" >&2
        continue
    fi
    mkdir "$work/$release"
    git archive "$release" | tar --extract --touch --directory "$work/$release"
    describe "$work/$release" "$work/$release.json"
    "$1" semver-checks --release-type minor \
        --baseline-rustdoc "$work/$release.json" --current-rustdoc "$work/current.json"
done
