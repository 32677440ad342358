# Copy to .github/workflows/kaizen.yml, and set the repository variable KAIZEN_SOURCE to git+URL of your copy of Kaizen.
# Then make `evals` a required check. docs/pull-requests.md explains the rest.
# To let each check use the main branch's history, add github-baseline.yml too.
name: Kaizen
on: pull_request # With no `paths` filter: a required check that never starts blocks the merge.
permissions:
  contents: read
  pull-requests: write # For the comment.
concurrency: # A new push cancels the run of the last one, and stops its spending.
  group: ${{ github.workflow }}-${{ github.event.pull_request.number }}
  cancel-in-progress: true
jobs:
  evals:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      # A fork's pull request gets no secrets and a read-only token, so it can be neither judged nor commented on.
      # Read its diff, push its commit to a branch of this repository, and open a pull request from that branch.
      # - Do not skip the job for a fork. A skipped job counts as passing, so the fork would go green unjudged.
      # - Never use `pull_request_target` to check out a fork's code. That runs a stranger's code with your secrets.
      - name: Fail for a fork
        env:
          HEAD_REPOSITORY: ${{ github.event.pull_request.head.repo.full_name }}
        run: |
          if [ "$HEAD_REPOSITORY" != "$GITHUB_REPOSITORY" ]; then
            echo "::error::Not judged: a fork gets no secrets. A maintainer can review it and push it to a branch here."
            exit 1
          fi
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2 # HEAD is the pull request merged into its base branch, and HEAD^1 is that branch.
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
      - name: Check that the change is no worse
        run: kaizen evaluate --no-worse --comment --max-cost 5 --base HEAD^1
        env:
          GITHUB_TOKEN: ${{ github.token }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }} # For Dependabot, add it as a Dependabot secret too.
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
