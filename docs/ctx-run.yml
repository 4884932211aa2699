# Copy to .github/workflows/ of your project. Set the variable CTX_GIT_URL to where you get ctx from, and the
# secret ANTHROPIC_API_KEY. This file is linted, but has not been run on GitHub.
name: ctx run

on: workflow_dispatch

permissions:
  contents: write

concurrency: ctx-run

jobs:
  run:
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    steps:
      # Without stored credentials, so that the agent cannot push.
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Install ctx and an agent
        env:
          CTX_GIT_URL: ${{ vars.CTX_GIT_URL }}
        run: |
          cargo install --locked --git "$CTX_GIT_URL"
          npm install --global @anthropic-ai/claude-code
      - name: Work through the tasks
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          npm ci
          git config user.name "ctx run"
          git config user.email "ctx@example.com"
          ctx run --tool claude --branch work --max-cost 20 --max-time 4h
      - name: Push what was verified
        if: always()
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          ctx report >> "$GITHUB_STEP_SUMMARY"
          gh auth setup-git
          git push origin "work:refs/heads/ctx/$GITHUB_RUN_ID"
