"""Errors, timestamps, documents and file writing. No module here depends on the data model."""
