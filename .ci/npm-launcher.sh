#!/bin/sh
# The `ctx` of the npm package. It becomes the real program, so that signals and exit codes pass unchanged.
case "$(uname -s)-$(uname -m)" in
Linux-x86_64) package=ctx-loop-linux-x64 ;;
Linux-aarch64) package=ctx-loop-linux-arm64 ;;
Darwin-x86_64) package=ctx-loop-darwin-x64 ;;
Darwin-arm64) package=ctx-loop-darwin-arm64 ;;
*) echo "error: ctx has no build for $(uname -sm)" >&2 && exit 1 ;;
esac
here=$(dirname "$(readlink -f "$0")")
# npm picks a package by the processor that Node was built for, and a Mac can run both kinds.
for name in "$package" "${package%-*}-x64" "${package%-*}-arm64"; do
    for program in "$here/node_modules/$name/ctx" "$here/../$name/ctx"; do
        [ ! -x "$program" ] || exec "$program" "$@"
    done
done
echo "error: the package $package is missing; install ctx-loop again, without --omit=optional" >&2
exit 1
