#!/bin/sh
# Fuzz each target for ten minutes. Needs `cargo install cargo-fuzz`.
# Put an input that fails into found/, named after its target, where `cargo test` replays it.
#
# Usage: tests/fuzz/run.sh [markdown|scanner|stream|merge]...
set -eu
cd "$(dirname "$0")"
[ $# -gt 0 ] || set -- markdown scanner stream merge
for target; do
    seeds=
    [ "$target" != stream ] || seeds=../agents/streams
    mkdir -p "corpus/$target"
    # The code under test has no unsafe block, so a sanitizer would only slow it.
    # shellcheck disable=SC2086
    cargo fuzz run --fuzz-dir . --sanitizer none "$target" "corpus/$target" found $seeds -- \
        -dict=words.dict -max_len=2000 -timeout=5 -max_total_time="${SECONDS_EACH:-600}"
done
