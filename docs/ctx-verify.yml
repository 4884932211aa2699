# Copy to .github/workflows/ of your project, and set the variable CTX_GIT_URL to where you get ctx from. It runs the
# pull request's code and checks, so give it no secrets. This file is linted, but has not been run on GitHub.
name: ctx verify

on: pull_request

permissions:
  contents: read

jobs:
  verify:
    runs-on: ubuntu-24.04
    steps:
      # With the whole history, so that the base is there.
      - uses: actions/checkout@v6
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
          persist-credentials: false
      - name: Install ctx
        env:
          CTX_GIT_URL: ${{ vars.CTX_GIT_URL }}
        run: cargo install --locked --git "$CTX_GIT_URL"
      - name: Give the verdict on the branch
        run: ctx verify --against "origin/$GITHUB_BASE_REF"
