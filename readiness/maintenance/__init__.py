"""Commits that correct or delete stored records."""
