"""The Python API, which the command line, Dagster and the HTTP server call."""
