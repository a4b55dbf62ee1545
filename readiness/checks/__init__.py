"""The checks of a report: pure functions from record counts and read states to pass, warn or fail."""
