"""Infer a contract that accepts every sample record."""

from readiness.scaffold.inference.contract_inference import InferredContract, infer_contract

__all__ = ["InferredContract", "infer_contract"]
