#!/bin/sh
# Fuzz each target for ten minutes. Needs `cargo install cargo-fuzz`.
# Put an input that fails into found/, named after its target, where `cargo test` replays it.
#
# Usage: tests/fuzz/run.sh [markdown|scanner|stream|merge|results|import|forge]...
set -eu
cd "$(dirname "$0")/../.."
[ $# -gt 0 ] || set -- markdown scanner stream merge results import forge

# The crate is generated, because `cargo install --git` refuses a repository in which two packages have programs.
crate=target/fuzz
mkdir -p $crate
cp Cargo.lock $crate
cat >$crate/Cargo.toml <<TOML
[package]
name = "ctx-fuzz"
edition = "2024"
metadata.cargo-fuzz = true

[dependencies]
ctx-loop = { path = "../.." }
libfuzzer-sys = "0.4"

[workspace]
TOML
for target; do
    printf '[[bin]]\nname = "%s"\npath = "%s.rs"\n' "$target" "$target" >>$crate/Cargo.toml
    echo "#![no_main] libfuzzer_sys::fuzz_target!(|data: &[u8]| ctx_loop::fuzzing::$target(data));" >"$crate/$target.rs"
done

for target; do
    seeds=tests/fuzz/found
    [ "$target" != stream ] || seeds="$seeds tests/agents/streams"
    [ ! -d "tests/fuzz/seeds/$target" ] || seeds="$seeds tests/fuzz/seeds/$target"
    mkdir -p "$crate/corpus/$target"
    # The code under test has no unsafe block, so a sanitizer would only slow it.
    # shellcheck disable=SC2086
    cargo fuzz run --fuzz-dir $crate --sanitizer none "$target" "$crate/corpus/$target" $seeds -- \
        -dict=tests/fuzz/words.dict -max_len=2000 -timeout=5 -max_total_time="${SECONDS_EACH:-600}"
done
