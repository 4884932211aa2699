#!/usr/bin/env bash
# Build ctx for this machine, pack it into target/dist as an archive, a wheel and npm packages, and try each.
# It publishes nothing. Needs Rust, Python 3 and npm.
set -euo pipefail
cd "$(dirname "$0")/.."

target=$(rustc --print host-tuple)
case $target in
x86_64-unknown-linux-gnu) os=linux cpu=x64 ;;
aarch64-unknown-linux-gnu) os=linux cpu=arm64 ;;
x86_64-apple-darwin) os=darwin cpu=x64 ;;
aarch64-apple-darwin) os=darwin cpu=arm64 ;;
*) echo "there are no packages for $target" >&2 && exit 1 ;;
esac
version=$(cargo pkgid | sed 's/.*[@#]//')
dist=$PWD/target/dist
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
rm -rf "$dist"

python3 -m venv "$scratch/maturin"
"$scratch/maturin/bin/pip" install --quiet 'maturin==1.17.*'
tags=()
if [ "$os" = linux ]; then
    # A static program needs no C library, so one wheel serves old and new systems.
    export RUSTFLAGS="-C target-feature=+crt-static"
    tags=(--compatibility manylinux2014)
fi
"$scratch/maturin/bin/maturin" build --release --target "$target" --out "$dist" ${tags[@]+"${tags[@]}"}
ctx=target/$target/release/ctx
if [ "$os" = linux ] && readelf --dynamic "$ctx" | grep NEEDED; then
    echo "$ctx is not static" >&2 && exit 1
fi

archive=ctx-loop-$target-v$version
"$ctx" man "$scratch/$archive/man"
cp "$ctx" LICENSE README.md "$scratch/$archive"
tar -czf "$dist/$archive.tgz" -C "$scratch" "$archive"

# npm_package NAME FILE MORE_FIELDS
npm_package() {
    mkdir "$scratch/$1"
    cp "$2" "$scratch/$1/ctx"
    cp LICENSE README.md "$scratch/$1"
    printf '{"name": "%s", "version": "%s", "license": "MIT", %s}\n' "$1" "$version" "$3" >"$scratch/$1/package.json"
    npm pack --silent --pack-destination "$dist" "$scratch/$1"
}
platforms=$(printf '"ctx-loop-%s": "'"$version"'",' {linux,darwin}-{x64,arm64})
npm_package "ctx-loop-$os-$cpu" "$ctx" "\"os\": [\"$os\"], \"cpu\": [\"$cpu\"]"
npm_package ctx-loop .ci/npm-launcher.sh "\"bin\": {\"ctx\": \"ctx\"}, \"optionalDependencies\": {${platforms%,}}"

mkdir "$scratch/try"
cd "$scratch/try"
tar -xzf "$dist/$archive.tgz"
python3 -m venv wheel
wheel/bin/pip install --quiet --no-index "$dist"/*.whl
npm install --silent --offline --global --prefix npm "$dist/ctx-loop-$os-$cpu-$version.tgz" "$dist/ctx-loop-$version.tgz"
for installed in "$archive/ctx" wheel/bin/ctx npm/bin/ctx; do
    "$installed" demo >/dev/null
    echo "$installed: $("$installed" --version), and its demo passes"
done
