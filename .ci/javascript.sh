#!/usr/bin/env bash
# Lint all JavaScript, and check the types of that which ctx ships.
set -euo pipefail
cd "$(dirname "$0")/.."

tools=$PWD/target/tools/javascript
if [ ! -x "$tools/node_modules/.bin/tsc" ]; then
    npm install --prefix "$tools" --no-audit --no-fund --loglevel=error \
        eslint@9.39.1 @eslint/js@9.39.1 globals@16.5.0 typescript@5.9.3 @types/node@20.19.25
fi
PATH=$tools/node_modules/.bin:$PATH

git ls-files -z '*.js' '*.cjs' | NODE_PATH=$tools/node_modules xargs -0 eslint --config .ci/eslint.config.cjs
strict=(--noEmit --allowJs --checkJs --strict --target es2023)
tsc "${strict[@]}" --lib es2023,dom,dom.iterable --moduleDetection force templates/ui/page.js
tsc "${strict[@]}" --lib es2023 --module node16 --typeRoots "$tools/node_modules/@types" templates/run/results.cjs
