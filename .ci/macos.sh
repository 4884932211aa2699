#!/usr/bin/env bash
# Compile ctx and its tests for macOS, on Linux. Nothing is linked, since that needs Apple's frameworks.
# Needs micromamba: conda-forge has Rust's library for macOS, and zig, which compiles the C parts.
set -euo pipefail
cd "$(dirname "$0")/.."

tools=$PWD/target/tools/darwin
if [ ! -x "$tools/bin/zig" ]; then
    micromamba create --quiet --yes --prefix "$tools" --channel conda-forge \
        rust=1.96.0 rust-std-aarch64-apple-darwin=1.96.0 zig=0.15.2
fi
# zig does not know the name that the cc crate gives the target.
cat >"$tools/bin/macos-cc" <<'SH'
#!/bin/sh
for argument; do
    shift
    case $argument in --target=*) ;; *) set -- "$@" "$argument" ;; esac
done
exec zig cc -target aarch64-macos "$@"
SH
chmod +x "$tools/bin/macos-cc"
PATH=$tools/bin:$PATH CC_aarch64_apple_darwin=macos-cc AR_aarch64_apple_darwin="zig ar" RUSTFLAGS="-D warnings" \
    cargo check --locked --all-targets --target aarch64-apple-darwin --target-dir target/macos
