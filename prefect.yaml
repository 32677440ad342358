# Kaizen's schedules. From this folder, with PREFECT_API_URL set:
#   export DO_NOT_TRACK=1
#   prefect work-pool create kaizen --type process --overwrite
#   prefect --no-prompt deploy --all
#   prefect worker start --pool kaizen
# `max_cost` is US dollars for one flow run, and `timeout` is seconds. Keys come from the worker's environment,
# from .env, or from Secret blocks named in a `secrets` parameter, such as {GITHUB_TOKEN: my-block}.
deployments:
- name: shop-nightly
  description: Record how every case does.
  entrypoint: kaizen_flows.flows.baseline
  schedules:
  - cron: 0 2 * * *
    timezone: UTC
    slug: baseline
    active: true
  concurrency_limit:
    limit: 1
    collision_strategy: CANCEL_NEW
  parameters:
    config: examples/shop/kaizen.yaml
    max_cost: 5.0
    timeout: 10800
  work_pool: &pool
    name: kaizen
    job_variables:
      env:
        DO_NOT_TRACK: '1'
        PREFECT_SERVER_ANALYTICS_ENABLED: 'false'
        PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: 'false'
        PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS: 'false'
- name: shop-daily
  description: Run, fix what fails, and open pull requests.
  entrypoint: kaizen_flows.flows.cycle
  schedules:
  - cron: 0 5 * * *
    timezone: UTC
    slug: cycle
    active: true
  concurrency_limit:
    limit: 1
    collision_strategy: CANCEL_NEW
  parameters:
    config: examples/shop/kaizen.yaml
    max_cost: 5.0
    timeout: 10800
    fixer: mutate
    open_pr: false
    max_open_prs: 3
  work_pool: *pool
- name: shop-hourly
  description: Run, and announce regressions.
  entrypoint: kaizen_flows.flows.run
  schedules:
  - cron: 30 * * * *
    timezone: UTC
    slug: run
    active: false
  concurrency_limit:
    limit: 1
    collision_strategy: CANCEL_NEW
  parameters:
    config: examples/shop/kaizen.yaml
    max_cost: 5.0
    timeout: 3000
  work_pool: *pool
