"""The JSON Lines format."""
