"""Validation of record batches against a contract: limits, schema, rules and ids."""
