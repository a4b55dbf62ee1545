"""The project's settings: `readiness.yaml` and the files that it names."""
