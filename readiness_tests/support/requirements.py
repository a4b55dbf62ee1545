"""Skip a test whose server, program or data is absent. With `CI=true` the test fails instead."""

import os
import shutil

import pytest

_SERVER_PROGRAMS = {"POSTGRES": "PostgreSQL", "REDIS": "Redis", "S3": "SeaweedFS (the S3 server)"}


def skip_or_fail(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_server(name):
    """Return the URL of a server that `scripts/with-servers` started."""
    if not (url := os.environ.get(f"READINESS_TEST_{name}")):
        skip_or_fail(f"{_SERVER_PROGRAMS[name]} is not installed or not started")
    return url


def require_program(name):
    """Return the path of a program on PATH."""
    if not (path := shutil.which(name)):
        skip_or_fail(f"{name} is not on PATH")
    return path
