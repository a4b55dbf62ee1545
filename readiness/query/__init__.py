"""Read-only access to a ledger: snapshots, status resolution, statistics and record history."""
