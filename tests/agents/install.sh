#!/bin/sh
# Install agent CLIs and other outside programs that the ignored tests drive,
# at pinned versions, into target/tools. Nothing is installed system-wide.
#
# Usage: tests/agents/install.sh [claude|codex|gemini|opencode|copilot|aider|acp|mcp-sdk|playwright|backlog|forges|runners|all]...
set -eu

tools=$(cd "$(dirname "$0")/../.." && pwd)/target/tools
mkdir -p "$tools/bin"

# npm_tool FOLDER PACKAGE@VERSION [PROGRAM]
npm_tool() {
    if [ ! -f "$tools/$1/$(basename "$2").installed" ]; then
        npm install --prefix "$tools/$1" --no-audit --no-fund --loglevel=error "$2"
        touch "$tools/$1/$(basename "$2").installed"
    fi
    [ $# -lt 3 ] || ln -sf "../$1/node_modules/.bin/$3" "$tools/bin/$3"
}

install_aider() {
    [ -x "$tools/aider/bin/aider" ] || {
        python3 -m venv "$tools/aider"
        "$tools/aider/bin/pip" install --quiet aider-chat==0.86.2
    }
    ln -sf ../aider/bin/aider "$tools/bin/aider"
}

# They need a newer Node than Debian has, so each is started with one of its own.
install_acp() {
    [ -x "$tools/node/bin/node" ] || micromamba create --quiet --yes --prefix "$tools/node" --channel conda-forge nodejs=22
    for package in claude-agent-acp@0.117.1 codex-acp@2.14.1; do
        program=${package%@*}
        npm_tool acp "@agentclientprotocol/$package"
        printf '#!/bin/sh\nexec "%s" "%s" "$@"\n' "$tools/node/bin/node" "$tools/acp/node_modules/.bin/$program" >"$tools/bin/$program"
        chmod +x "$tools/bin/$program"
    done
}

install_forges() {
    [ -x "$tools/forges/bin/gh" ] || micromamba create --quiet --yes --prefix "$tools/forges" --channel conda-forge gitea=1.25.5 gh=2.102.0
    npm_tool github graphql@16.16.0
    npm_tool github @octokit/graphql-schema@16.0.0
}

install_runners() {
    npm_tool mocha mocha@10.8.2
    npm_tool jest jest@29.7.0
    npm_tool vitest vitest@3.2.4
    npm_tool tape tape@5.9.0
    npm_tool bun bun@1.3.0
    [ -x "$tools/pytest/bin/pytest" ] || {
        python3 -m venv "$tools/pytest"
        "$tools/pytest/bin/pip" install --quiet pytest==8.3.4
    }
}

[ "${1-all}" != all ] || set -- claude codex gemini opencode copilot aider acp
for name; do
    case $name in
    claude) npm_tool claude @anthropic-ai/claude-code@2.1.358 claude ;;
    codex) npm_tool codex @openai/codex@0.177.3 codex ;;
    gemini) npm_tool gemini @google/gemini-cli@0.72.0 gemini ;;
    opencode) npm_tool opencode opencode-ai@1.19.5 opencode ;;
    copilot) npm_tool copilot @github/copilot@1.0.102 copilot ;;
    aider) install_aider ;;
    acp) install_acp ;;
    mcp-sdk) npm_tool mcp-sdk @modelcontextprotocol/sdk@1.32.3 ;;
    playwright) npm_tool playwright playwright-core@1.64.1 ;;
    forges) install_forges ;;
    runners) install_runners ;;
    backlog) npm_tool backlog backlog.md@1.52.0 backlog ;;
    *)
        echo "$0: unknown tool: $name" >&2
        exit 2
        ;;
    esac
done
