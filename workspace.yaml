# `dagster dev` in this folder shows the demo.
load_from:
  - python_file:
      relative_path: examples/demo.py
      location_name: readiness-demo
