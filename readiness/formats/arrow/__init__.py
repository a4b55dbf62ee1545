"""From Arrow columns and Python objects to JSON lines, for Parquet files and in-memory input."""
