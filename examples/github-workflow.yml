# Copy to .github/workflows/kaizen.yml, and set the repository variable KAIZEN_SOURCE to git+URL of your copy of Kaizen.
name: Kaizen
on: pull_request
permissions:
  contents: read
jobs:
  evals:
    runs-on: ubuntu-latest
    env:
      ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # `compare` needs the base commit.
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install the project
        run: python -m venv .venv && .venv/bin/pip install -e .
      - name: Install Kaizen
        run: pipx install "$SOURCE"
        env:
          SOURCE: ${{ vars.KAIZEN_SOURCE }}
      - name: Allow overlays, so that nothing is copied and a fixer's code is sandboxed
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Run the suite
        run: kaizen run --max-cost 5 --junit "$RUNNER_TEMP/kaizen.xml"
      - name: Compare with the base branch
        if: ${{ !cancelled() }}
        run: kaizen compare "origin/$GITHUB_BASE_REF" HEAD
