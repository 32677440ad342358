"""Kaizen unattended, on Prefect. Installed as `kaizen_flows`.

flows      the five flows, and their parameters
stages     the loop's steps as tasks, and which of their results are outages
shift      one flow run: its session, deadline, credentials, retries and report
cluster    shards on Dask's workers
schedules  the deployments, for `prefect.yaml` and `kaizen serve` alike
serving    `kaizen serve`
"""
