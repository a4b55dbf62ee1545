"""Dagster definitions for a project. This package only calls the API: it validates nothing and stores no data."""

from readiness.dagster.code_location import definitions

__all__ = ["definitions"]
