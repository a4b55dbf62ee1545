"""Dimensional analysis (quality gate G4) of the units and equations that a contract declares."""

from readiness.profiles.inbound.dimensions.analysis import DimensionReport, check_dimensions

__all__ = ["DimensionReport", "check_dimensions"]
