"""Writes a suggested schema change to a contract's files, preserving their comments and layout.

In a `Suggestion`, `schemas` are the changed schemas, `step` is the required version increment, `registers` are the
paths to add under `fields:`, `obstacles` need a manual edit, and `based_on` is the hash of the original contract.
"""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from readiness.common.documents import Document
from readiness.common.errors import ContractError
from readiness.common.extensions import PROFILES_DIRECTORY
from readiness.common.output_files import write_atomically
from readiness.common.user_paths import expand_user
from readiness.contract.contract import Contract
from readiness.contract.loading import find_contract_file, load_contract, load_layers
from readiness.contract.schemas import SchemaDocument
from readiness.contract.suggestions.document_editor import is_same_json, patch_document
from readiness.contract.suggestions.suggestion import Suggestion


class _DocumentUpdate(NamedTuple):
    document: Document
    new_data: Any


def apply_suggestion(
    source: str | os.PathLike[str], suggestion: Suggestion, base_directory: Path = Path()
) -> list[Path]:
    """Write `suggestion` to a contract's schema file and `contract.yaml`. On failure, both keep their content.

    Args:
        source: The contract's directory or file, or a schema file, as for `load_contract`.
        suggestion: The result of `suggest_contract_change` for that contract.
        base_directory: The directory that `source` is relative to.

    Returns:
        The paths of the modified files.

    Raises:
        ContractError: The contract is bundled or has changed since the suggestion, the suggestion has obstacles, or
            the change belongs in a base contract, a referenced file or a shared YAML anchor.
    """
    contract, path = load_contract(source, base_directory), find_contract_file(source, base_directory)
    if not suggestion.has_changes:
        return []
    if path.resolve().is_relative_to(PROFILES_DIRECTORY.resolve()):
        raise ContractError(f"`{contract.name}` is bundled and cannot be changed; copy {path.parent} into the project")
    if contract.sha256 != suggestion.based_on:
        raise ContractError(
            f"{path}: the contract has changed since the suggestion was made; run `readiness contract suggest` again"
        )
    if suggestion.obstacles:
        raise ContractError("\n".join([f"{path}: the change cannot be written automatically.", *suggestion.obstacles]))
    updates = _plan_updates(path, suggestion)
    try:
        _write_and_verify(updates, path, _build_expected_contract(contract, suggestion))
    except (ContractError, UnicodeDecodeError, yaml.YAMLError) as error:
        cause = error if isinstance(error, ContractError) else "the file is not plain UTF-8 text"
        raise ContractError(f"{path}: the change cannot be applied, so no file was changed: {cause}") from None
    return [update.document.path for update in updates]


def _plan_updates(contract_path: Path, suggestion: Suggestion) -> list[_DocumentUpdate]:
    *base_layers, layer = load_layers(contract_path)  # One layer for each file in the `extends` chain.
    new_schemas = iter(suggestion.schemas)
    for base in base_layers:
        if base.schema and not is_same_json(base.schema.content, next(new_schemas)):
            raise ContractError(
                f"{contract_path}: the change belongs in {base.document.path}, which it extends; edit that file"
            )
    schema_document, spec_updates = layer.document, []  # Without these keys, the contract is a bare schema file.
    if layer.spec.schema_file or layer.spec.extends:
        spec_data = _update_spec_data(layer.document.data, suggestion)
        if not is_same_json(spec_data, layer.document.data):
            spec_updates.append(_DocumentUpdate(layer.document, spec_data))
    elif suggestion.duplicates:
        raise ContractError(
            f"{contract_path}: a bare schema cannot have `duplicates`; write a contract.yaml that names it as `schema`"
        )
    if not suggestion.edits:
        return spec_updates
    assert layer.schema
    if layer.spec.schema_file:
        schema_document = Document.load(contract_path.parent / expand_user(layer.spec.schema_file), ContractError)
    schema_data = _merge_change(schema_document.path, schema_document.data, layer.schema.content, next(new_schemas))
    return [_DocumentUpdate(schema_document, schema_data), *spec_updates]


def _merge_change(path: Path, file_data: Any, old: Any, new: Any) -> Any:
    """Apply the difference between the loaded schemas `old` and `new` to `file_data`, the content of `path`.

    A loaded schema also embeds the files that it references, which must not be copied into `file_data`.
    """
    if is_same_json(old, new):
        return file_data
    if not all(isinstance(value, dict) for value in (file_data, old, new)):
        return new
    if any(key not in file_data and not is_same_json(old[key], new.get(key)) for key in old):
        raise ContractError(f"{path}: the change belongs in a file that it refers to with `$ref`; edit that file")
    merged = {key: _merge_change(path, file_data[key], old[key], new[key]) for key in file_data if key in new}
    return merged | {key: value for key, value in new.items() if key not in old}


def _update_spec_data(old_data: dict[str, Any], suggestion: Suggestion) -> dict[str, Any]:
    """Return the data of `contract.yaml` with the new version, `fields:` entries, `id` and `duplicates`."""
    data = dict(old_data)
    if suggestion.version:
        data["version"] = suggestion.version
    if suggestion.step == "major":
        # The existing `migration` converts to the MAJOR version being replaced, and is already stored with it.
        data.pop("migration", None)
    if suggestion.registers:
        data["fields"] = (data.get("fields") or {}) | {path: {} for path in suggestion.registers}
    return data | (suggestion.duplicates.get_contract_keys() if suggestion.duplicates else {})


def _build_expected_contract(contract: Contract, suggestion: Suggestion) -> Contract:
    pairs = zip(suggestion.schemas, contract.schemas, strict=True)
    return replace(contract, schemas=tuple(SchemaDocument(content, schema.draft) for content, schema in pairs))


def _write_and_verify(updates: list[_DocumentUpdate], contract_path: Path, expected: Contract) -> None:
    """Write `updates`, and restore the original files unless the reloaded contract has the schemas of `expected`."""
    written_documents: list[Document] = []
    try:
        for document, new_data in updates:
            is_json = document.path.suffix.lower() == ".json"
            text = patch_document(document.content.decode(), document.data, new_data, is_json=is_json)
            _replace_file(document.path, text.encode())
            written_documents.append(document)
        if replace(load_contract(contract_path), spec=expected.spec).sha256 != expected.sha256:
            raise ContractError("a YAML anchor would apply it to other fields as well")
    except BaseException:
        for document in written_documents:
            _replace_file(document.path, document.content)
        raise


def _replace_file(path: Path, content: bytes) -> None:
    with write_atomically(path) as file:
        file.write(content)
