"""The HTTP server: `POST /validate` and `POST /ingest`, built on FastAPI."""
