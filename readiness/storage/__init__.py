"""The ledger: its catalog, object store, transactions and audit log."""
