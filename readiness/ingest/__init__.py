"""The pipeline from a source to a commit, and its dry runs."""
