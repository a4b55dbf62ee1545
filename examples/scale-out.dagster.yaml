# The dagster.yaml of a project whose days are distributed across Celery workers. See docs/scale-out.md.
telemetry:
  enabled: false
storage:
  postgres:
    postgres_url:
      env: DAGSTER_DATABASE
run_launcher:
  module: dagster_celery.launcher
  class: CeleryRunLauncher
  config:
    broker:
      env: CELERY_BROKER_URL
    backend:
      env: CELERY_RESULT_BACKEND
concurrency:
  runs:
    max_concurrent_runs: 2  # The total concurrency of the workers.
run_monitoring:
  enabled: true
  poll_interval_seconds: 30
  max_runtime_seconds: 3600  # Celery does not report a lost worker, so its run fails at this timeout.
run_retries:
  enabled: true
  max_retries: 3
  retry_on_asset_or_op_failure: false
