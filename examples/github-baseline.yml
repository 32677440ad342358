# Copy to .github/workflows/kaizen-baseline.yml. Give the suite `store: {remote: s3://BUCKET/kaizen}`, and set the two
# AWS secrets: see docs/sharing.md. It has its own file so that the required check is never skipped, which would pass.
name: Kaizen baseline
on:
  push:
    branches: [main]
  schedule:
    - cron: "17 3 * * *" # Models change under a commit that stays the same.
permissions:
  contents: read
concurrency:
  group: ${{ github.workflow }}
  cancel-in-progress: true
jobs:
  baseline: # Set up as github-workflow.yml is, since a baseline is used only under the same conditions.
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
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
      - name: Allow overlays, so that nothing is copied
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Take a baseline of main
        # Unlike other commands, `sync` fails if the place is down.
        run: |
          kaizen baseline --max-cost 5
          kaizen sync
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
