"""The extension point through which a profile (a bundled contract and its code) takes part in loading contracts.

A profile provides it as `EXTENSION` in `profiles/NAME/contract_extension.py`. Every contract load imports that module,
so it must defer slow imports.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from readiness.common.extensions import load_extensions

if TYPE_CHECKING:
    from readiness.contract.contract import Contract
    from readiness.contract.loading import ContractLayer
    from readiness.contract.schema_tree import FieldPath
    from readiness.contract.spec import ContractSpec
    from readiness.model.codes import CodeDefinition


class ContractExtension(Protocol):
    """The behaviour of a profile's contract keys. It is applied to every contract, including those that set none."""

    def get_implied_base(self, spec: ContractSpec) -> str | None:
        """Return the name of the bundled contract that a file with `spec` extends implicitly, if any."""

    def list_reserved_codes(self) -> Collection[str]:
        """Return every finding code that the profile defines. No contract may declare one of them."""

    def get_codes(self, spec: ContractSpec) -> Mapping[str, CodeDefinition]:
        """Return the profile's finding codes that `spec` enables."""

    def get_rule_parameters(self, spec: ContractSpec) -> Mapping[str, str]:
        """Return the SQL literal that replaces each `$name` in a rule, by name."""

    def get_field_units(self, contract: Contract) -> Mapping[FieldPath, str]:
        """Return the units that the profile's keys assign. They override those under `fields`."""

    def resolve_contract(self, contract: Contract, layers: Sequence[ContractLayer]) -> Contract:
        """Return `contract` with the profile's keys resolved across `layers`, its source files from base to child.

        Raises:
            ContractError: A key has a value that cannot be resolved.
        """

    def validate_contract(self, contract: Contract, layers: Sequence[ContractLayer]) -> None:
        """Raise `ContractError` if the resolved `contract` uses the profile's keys inconsistently."""


def load_contract_extensions() -> list[ContractExtension]:
    return load_extensions("contract")
