"""The `timing` contract: request telemetry of a web service."""
