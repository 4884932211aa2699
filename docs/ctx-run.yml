# Copy to .github/workflows/ of your project, with ctx-verify.yml as the check on each pull request. Set the variable
# CTX_GIT_URL to where you get ctx from, and the secrets ANTHROPIC_API_KEY and CTX_TOKEN. The second is a token that
# may write contents, issues, pull requests and actions: what is pushed with the job's own token starts no CI.
# This file is linted, but has not been run on GitHub.
name: ctx run

on:
  issues:
    types: [labeled]
  schedule:
    - cron: "17 * * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: ctx-run

jobs:
  run:
    if: github.event_name != 'issues' || github.event.label.name == 'ctx'
    runs-on: ubuntu-24.04
    timeout-minutes: 70
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Install ctx, an agent and the sandbox
        env:
          CTX_GIT_URL: ${{ vars.CTX_GIT_URL }}
        run: |
          cargo install --locked --git "$CTX_GIT_URL"
          npm install --global @anthropic-ai/claude-code
          sudo apt-get install --yes bubblewrap
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Take up the issues, and look after their pull requests
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          GH_TOKEN: ${{ secrets.CTX_TOKEN }}
        run: |
          git config user.name "ctx run"
          git config user.email "ctx@example.com"
          gh auth setup-git
          # 10: something needs a person. 11: a limit was reached. The next job goes on from what the forge has.
          ctx run --issues ctx --every 5m --tool claude --sandbox --max-cost 20 --max-time 45m || code=$?
          ctx status >> "$GITHUB_STEP_SUMMARY"
          case ${code-0} in 0 | 10 | 11) ;; *) exit "$code" ;; esac
