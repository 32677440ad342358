"""Kaizen unattended, on Prefect. Installed as `kaizen_flows`.

flows      the flows, and their parameters
tasks      the API's functions as tasks, with their retries and timeouts
flow_run   one flow run: its session, deadline, credentials and report
events     the event that announces a regression
cluster    shards on Dask's workers
schedules  the deployments, for `prefect.yaml` and `kaizen serve` alike
serving    `kaizen serve`, with `local_server` where no Prefect server is configured
"""
