"""Frozen values and column definitions that the other packages exchange."""
