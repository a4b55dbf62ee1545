"""Carry a stored contract over to the current version of the bundled contract that it extends.

A stored contract includes what it inherited. A release that changes a bundled contract therefore changes every contract
that extends it, and their authors must not have to increment a version for that. Each bundled contract's
`versions.yaml` identifies its versions. Only a change to its schema, rules or codes is carried over.
"""

import hashlib
import json
from dataclasses import replace
from functools import cache

import msgspec

from readiness.common.extensions import PROFILES_DIRECTORY
from readiness.contract.contract import Contract
from readiness.contract.loading import load_contract


class BundledVersion(msgspec.Struct, frozen=True):
    version: str
    rule_count: int
    sha256: str  # The result of `hash_base_layer`.


def update_bundled_base(stored: Contract, current: Contract) -> Contract:
    """Return `stored` with the bundled base of `current` if it has an earlier version of that base, else unchanged."""
    if stored.schemas[0] == current.schemas[0] and stored.spec.rules == current.spec.rules:
        return stored
    for name, versions in load_bundled_versions().items():
        for version in versions[:-1]:
            if hash_base_layer(stored, version.rule_count) != version.sha256:
                continue
            base = _load_bundled_contract(name)
            is_base_itself = (stored.spec.version, current.sha256) == (version.version, base.sha256)
            if current.schemas[0] == base.schemas[0] and not is_base_itself:
                inherited_keys = {
                    "rules": base.spec.rules + stored.spec.rules[version.rule_count :],
                    "codes": base.spec.codes | stored.spec.codes,
                }
                spec = stored.spec.model_copy(update=inherited_keys)
                return replace(stored, spec=spec, schemas=(base.schemas[0], *stored.schemas[1:]))
    return stored


def is_same_except_bundled_base(stored: Contract, current: Contract) -> bool:
    """Return True if the two differ at most in the version of the bundled contract that they extend."""
    return stored.spec.version == current.spec.version and update_bundled_base(stored, current).sha256 == current.sha256


def hash_base_layer(contract: Contract, rule_count: int) -> str:
    """Return the SHA-256 of the first schema and the first `rule_count` rules, which are those of the base."""
    content = json.loads(contract.to_json())
    base_layer = [content["schemas"][0], content["terms"].get("rules", [])[:rule_count]]
    return hashlib.sha256(json.dumps(base_layer, sort_keys=True).encode()).hexdigest()


@cache
def load_bundled_versions() -> dict[str, list[BundledVersion]]:
    """Return the versions of each bundled contract, by name. The current version is the last."""
    return {
        file.parent.name: msgspec.yaml.decode(file.read_bytes(), type=list[BundledVersion])
        for file in PROFILES_DIRECTORY.glob("*/versions.yaml")
    }


_load_bundled_contract = cache(load_contract)
