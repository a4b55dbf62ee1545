"""Data contracts: the JSON Schemas and SQL rules that records must satisfy, and how they are loaded and versioned."""

from readiness.contract.contract import Contract
from readiness.contract.loading import load_contract

__all__ = ["Contract", "load_contract"]
