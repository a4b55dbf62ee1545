"""The command line. A command parses its arguments, calls the Python API and prints the result.

Commands import heavy modules inside their functions, so that `--help` loads neither pydantic, pyarrow nor DuckDB.
"""

from readiness.cli.app import main

__all__ = ["main"]
