#!/bin/bash
# For `ctx run --sandbox-cmd`. The image needs git, ctx, the agent and your toolchain. This recipe has not been tested.
flags=(--rm -i --init --user "$(id -u):$(id -g)" --workdir "$PWD" --env HOME=/tmp)
objects=$(cat "$(git rev-parse --git-path objects/info/alternates)")
flags+=(--volume "$objects:$objects:ro")
IFS=: read -ra paths <<< "$CTX_SANDBOX_WRITE"
for path in "${paths[@]}"; do flags+=(--volume "$path:$path"); done
for name in "${!CTX_@}" "${!ANTHROPIC_@}" "${!GIT_@}"; do flags+=(--env "$name"); done
[ "$CTX_SANDBOX_NETWORK" = yes ] || flags+=(--network none)
exec docker run "${flags[@]}" my-image "$@"
