"""Suggests the schema change that would accept a set of rejected records, and writes it to the contract's files."""

from readiness.contract.suggestions.suggestion import Suggestion, suggest_contract_change

__all__ = ["Suggestion", "suggest_contract_change"]
