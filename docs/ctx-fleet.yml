# Four machines on one plan, and then a pull request. Copy to .github/workflows/ of your project. Set the variable
# CTX_GIT_URL to where you get ctx from and the secret ANTHROPIC_API_KEY, and let Actions create pull requests.
# This file is linted, but has not been run on GitHub.
name: ctx fleet

on: workflow_dispatch

permissions:
  contents: write
  pull-requests: write

env:
  BRANCH: ctx/${{ github.run_id }}
  CTX_GIT_URL: ${{ vars.CTX_GIT_URL }}

jobs:
  work:
    strategy:
      fail-fast: false
      matrix:
        machine: [1, 2, 3, 4]
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    steps:
      # The token stays in a variable, which the sandbox hides from agents and checks.
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Install ctx, an agent and the sandbox
        run: |
          cargo install --locked --git "$CTX_GIT_URL"
          npm install --global @anthropic-ai/claude-code
          sudo apt-get update && sudo apt-get install --yes bubblewrap
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Work through the tasks
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          GH_TOKEN: ${{ github.token }}
          CTX_MACHINE: runner-${{ matrix.machine }}
        run: |
          gh auth setup-git
          git config user.name "ctx run"
          git config user.email "ctx@example.com"
          # The budget is for each of the four machines.
          ctx run --tool claude --sandbox --branch "$BRANCH" --remote origin --jobs 2 \
            --setup "npm ci" --gate "npm test" --max-cost 10 --max-time 4h

  pull-request:
    needs: work
    if: always()
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - run: cargo install --locked --git "$CTX_GIT_URL"
      - name: Open it, as a draft unless every machine ended well
        env:
          GH_TOKEN: ${{ github.token }}
          IS_DRAFT: ${{ needs.work.result != 'success' }}
        run: |
          ctx report --remote origin --branch "$BRANCH" --markdown > "$RUNNER_TEMP/report.md"
          gh pr create --head "$BRANCH" --base "$GITHUB_REF_NAME" --title "Work of ctx run $GITHUB_RUN_ID" \
            --body-file "$RUNNER_TEMP/report.md" --draft="$IS_DRAFT"
