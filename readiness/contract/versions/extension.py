"""The extension point through which a bundled profile classifies changes to its keys of `contract.yaml`.

A profile defines `EXTENSION` in `profiles/<name>/diff_extension.py`.

A *profile* is a package with a bundled contract and its own code. A *comparator* yields the changes to one key, each
with the semantic version increment that it requires.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Protocol

from readiness.common.extensions import load_extensions
from readiness.contract.contract import Contract
from readiness.contract.versions.changes import ContractChange

# Takes the old contract, the new contract and a `ContractSpec` field name. It is called even if the values are equal.
type SpecComparator = Callable[[Contract, Contract, str], Iterable[ContractChange]]


class DiffExtension(Protocol):
    """The versioning rules of one profile."""

    def get_spec_comparators(self) -> Mapping[str, SpecComparator]:
        """Return a comparator for each `ContractSpec` field that the profile implements, keyed by field name.

        Any change to a field without a comparator is MAJOR. A comparator of the core cannot be replaced.
        """
        ...


def load_profile_comparators() -> dict[str, SpecComparator]:
    """Return the comparators of all bundled profiles, keyed by `ContractSpec` field name."""
    extensions: list[DiffExtension] = load_extensions("diff")
    return {key: comparator for extension in extensions for key, comparator in extension.get_spec_comparators().items()}
