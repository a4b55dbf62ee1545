"""Load a contract from its files, and verify that every field path and rule in it resolves against its schemas.

A *contract* is a `contract.yaml` (its parsed keys are the *spec*) and a JSON Schema. It can inherit from another with
`extends`, and each file in that chain is a *layer*. An *extension* is a plugin under `profiles/` that implements
further keys, and can imply a base contract.
"""

import logging
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from readiness.common.documents import Document
from readiness.common.errors import ContractError
from readiness.common.extensions import PROFILES_DIRECTORY
from readiness.common.text import format_suggestion
from readiness.common.user_paths import expand_user
from readiness.contract.contract import Contract
from readiness.contract.duplicates import validate_duplicates
from readiness.contract.extension import load_contract_extensions
from readiness.contract.schema_loading import load_schema
from readiness.contract.schema_tree import FieldPath, Wildcard
from readiness.contract.schemas import ASSERTION_KEYWORDS, SchemaDocument
from readiness.contract.spec import ContractSpec
from readiness.model.codes import CORE_CODES

logger = logging.getLogger(__name__)

# `dated_by` says when a field's value became known. These are its values that do not name another field.
NAMED_DATING_POINTS = ("request_start", "request_end", "record_assembly")
NO_BASE = "none"  # The value of `extends` that disables inheritance.
_NON_INHERITED_KEYS = ("name", "version", "extends", "schema", "draft", "migration")
# Mappings that replace the inherited value. All other mappings are merged key by key.
_NON_MERGED_KEYS = ("event_time", "assembled_at", "latest_by", "coverage", "cov_groups")
_CONTRACT_FILE_NAMES = ("contract.yaml", "contract.yml")
_CONTRACT_ONLY_KEYS = (
    "rules",
    "aggregates",
    "duplicates",
    "event_time",
    "assembled_at",
    "guard",
    "closed",
    "whole_numbers",
    "limits",
)
_ANNOTATION_KEYWORDS = {"$id", "$comment", "title", "description", "examples", "default", "$defs", "definitions"}


@dataclass(frozen=True)
class ContractLayer:
    """One file in a chain of `extends`, with only the keys and the schema that this file sets."""

    document: Document
    spec: ContractSpec
    schema: SchemaDocument | None


def list_bundled_contracts() -> list[str]:
    return sorted(file.parent.name for file in PROFILES_DIRECTORY.glob("*/contract.yaml"))


def load_contract(source: str | os.PathLike[str], directory: Path = Path()) -> Contract:
    """Load a contract and every contract that it extends. A constraint that its schema's draft ignores is logged.

    Args:
        source: The name of a bundled contract, or the path of a contract directory, contract file or JSON Schema file.
        directory: The directory against which a relative `source` is resolved.

    Returns:
        The contract, with its inherited keys and schemas merged in.

    Raises:
        ContractError: A file is missing or invalid. The message gives the file and line.
    """
    layers = load_layers(find_contract_file(source, directory))
    for layer in layers:
        for warning in layer.schema.warnings if layer.schema else ():
            _log_warning_once(warning)
    return build_contract(layers)


def build_contract(layers: list[ContractLayer]) -> Contract:
    """Merge `layers`, base first. Raise `ContractError` if a path, code or rule in one of them is invalid."""
    contract = _merge_layers(layers)
    for layer in layers:
        _validate_layer(contract, layer)
    if layer_with_duplicates := next((layer for layer in reversed(layers) if layer.spec.duplicates), None):
        validate_duplicates(contract, layer_with_duplicates.document)
    for extension in load_contract_extensions():
        contract = extension.resolve_contract(contract, layers)
        extension.validate_contract(contract, layers)
    top_layer = layers[-1]
    with top_layer.document.locate_errors(["closed" if top_layer.spec.closed else "whole_numbers"]):
        _ = contract.enforced_schemas  # Raises if these two keys cannot be enforced.
    return contract


@cache
def _log_warning_once(message: str) -> None:
    """A long-running process loads its contract again before each commit."""
    logger.warning("warning: %s", message)


def list_contract_files(source: str, directory: Path) -> tuple[Path, ...]:
    """Return every file that the contract is loaded from or, if it does not load, that it might be loaded from."""
    try:
        return _get_source_files(load_layers(find_contract_file(source, directory)))
    except ContractError:
        path = directory / expand_user(source)
        contract_directory = path if path.is_dir() else path.parent
        return tuple(file for suffix in ("yaml", "yml", "json") for file in contract_directory.rglob(f"*.{suffix}"))


def find_contract_file(source: str | os.PathLike[str], directory: Path) -> Path:
    """Return the file that `source` names. A bundled name takes precedence: `./timing` names a local directory."""
    bundled_names = list_bundled_contracts()
    is_bundled = isinstance(source, str) and source in bundled_names
    path = (PROFILES_DIRECTORY if is_bundled else directory) / expand_user(source)
    if path.is_dir():
        for name in _CONTRACT_FILE_NAMES:
            if (path / name).exists():
                return path / name
        similar_names = sorted(file.name for file in path.glob("contract*.*", case_sensitive=False))
        advice = f"; rename {similar_names[0]} if that is the contract" if similar_names else ""
        raise ContractError(f"{path}: there is no contract.yaml in this directory{advice}")
    if not path.exists():
        suggestion = format_suggestion(path.name, [*bundled_names, *(file.name for file in path.parent.glob("*"))])
        raise ContractError(f"{path}: no such contract (the bundled ones are {', '.join(bundled_names)}){suggestion}")
    return path


def load_layers(file: Path, extending_files: tuple[Path, ...] = ()) -> list[ContractLayer]:
    """Return the layers that `file` extends, followed by its own. `extending_files` is used to detect cycles."""
    document = Document.load(file, ContractError)
    if _is_bare_schema(document):
        return [ContractLayer(document, ContractSpec(), load_schema(document, file.parent, None))]
    spec = document.parse_model(ContractSpec, document.data)
    base_layers = _load_base_layers(document, spec, (*extending_files, file.resolve()))
    if not base_layers and not spec.schema_file:
        raise document.make_error([], "`schema` is required")
    schema = None
    if spec.schema_file:
        schema_path = file.parent / expand_user(spec.schema_file)
        if not schema_path.is_file():
            sibling_names = (sibling.name for sibling in schema_path.parent.glob("*") if sibling != file)
            suggestion = format_suggestion(schema_path.name, sibling_names)
            raise document.make_error(
                ["schema"], f"there is no file {spec.schema_file} beside the contract{suggestion}"
            )
        schema = load_schema(Document.load(schema_path, ContractError), file.parent, spec.draft)
    return [*base_layers, ContractLayer(document, spec, schema)]


def _load_base_layers(document: Document, spec: ContractSpec, extending_files: tuple[Path, ...]) -> list[ContractLayer]:
    """Return the layers of `spec.extends`, preceded by those of an implied base that they do not already include."""
    directory = document.path.parent
    implied_base = _get_implied_base(spec)
    base_name = spec.extends or implied_base or NO_BASE
    if base_name == NO_BASE:
        return []
    with document.locate_errors(["extends"]):
        base_file = find_contract_file(base_name, directory)
    if base_file.resolve() in extending_files:
        raise document.make_error(["extends"], "the contract extends itself")
    layers = load_layers(base_file, extending_files)
    if implied_base:
        implied_file = find_contract_file(implied_base, directory)
        # A base that implies the same contract has already included it, or opted out with `extends: none`.
        if not any(
            _get_implied_base(layer.spec) == implied_base or layer.document.path.samefile(implied_file)
            for layer in layers
        ):
            return [*load_layers(implied_file), *layers]
    return layers


def _get_implied_base(spec: ContractSpec) -> str | None:
    return next(filter(None, (extension.get_implied_base(spec) for extension in load_contract_extensions())), None)


def _is_bare_schema(document: Document) -> bool:
    """Return True if `document` is a JSON Schema and not a contract file.

    The test is conservative because JSON Schema ignores unknown keys: a contract with a misspelt `schema` key would
    otherwise load as a schema that accepts every record.
    """
    data = document.data
    if document.path.name in _CONTRACT_FILE_NAMES or not isinstance(data, dict):
        return isinstance(data, bool)
    if any(isinstance(data.get(key), str) for key in ("schema", "extends")):
        return False
    if not data.keys() & {"$schema", "type", "allOf", *ASSERTION_KEYWORDS}:
        return data.keys() <= _ANNOTATION_KEYWORDS
    if key := next((key for key in _CONTRACT_ONLY_KEYS if key in data), None):
        raise document.make_error(
            [key], f"a schema would ignore `{key}`; move it to a contract.yaml that names this file"
        )
    return True


def _merge_layers(layers: list[ContractLayer]) -> Contract:
    merged: dict[str, Any] = {}
    for layer in layers:
        inherited = {key: value for key, value in merged.items() if key not in _NON_INHERITED_KEYS}
        merged = _merge_mappings(inherited, layer.spec.model_dump(by_alias=True, exclude_unset=True))
    document, spec = layers[-1].document, layers[-1].spec
    file = document.path
    default_name = file.resolve().parent.name if file.stem == "contract" else file.name.partition(".")[0]
    name = spec.name or (spec.source and spec.source.id) or default_name
    schemas = tuple(layer.schema for layer in layers if layer.schema)
    return Contract(name, document.parse_model(ContractSpec, merged), schemas, _get_source_files(layers))


def _merge_mappings(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    merged = base | overrides
    for key in base.keys() & overrides.keys():
        if key in ("rules", "aggregates"):
            merged[key] = (*base[key], *overrides[key])
        elif isinstance(base[key], dict) and isinstance(overrides[key], dict) and key not in _NON_MERGED_KEYS:
            merged[key] = _merge_mappings(base[key], overrides[key])
    return merged


def _get_source_files(layers: list[ContractLayer]) -> tuple[Path, ...]:
    schema_files = (file for layer in layers if layer.schema for file in layer.schema.source_files)
    return (*(layer.document.path.absolute() for layer in layers), *schema_files)


def _validate_layer(contract: Contract, layer: ContractLayer) -> None:
    """Verify the paths, codes and rules of `layer` against the merged `contract`. Errors name the layer's file."""
    document, spec = layer.document, layer.spec
    for path_text in spec.id:
        with document.locate_errors(["id"]):
            _require_scalar_field(contract, path_text, {"string", "integer"}, "text or a whole number")
    for key, time_field in (("event_time", spec.event_time), ("assembled_at", spec.assembled_at)):
        with document.locate_errors([key]):
            if time_field and time_field.unit:
                is_text = contract.schema_tree.get_node(contract.parse_path(time_field.path)).kind == "text"
                json_types = {"string"} if is_text else {"integer"}  # An epoch number may be sent as text.
                _require_scalar_field(contract, time_field.path, json_types, "a number, as `unit` implies")
            elif time_field:
                _require_scalar_field(contract, time_field.path, {"string"}, "text; an epoch number needs `unit:`")
    for path_text, field in spec.fields.items():
        with document.locate_errors(["fields", path_text]):
            path = contract.parse_path(path_text)
            if field.dated_by and field.dated_by not in NAMED_DATING_POINTS:
                resolve_dating_path(contract, path, field.dated_by)
    extension_codes = (extension.list_reserved_codes() for extension in load_contract_extensions())
    reserved_codes = set(CORE_CODES).union(*extension_codes)
    if code := next((code for code in spec.codes if code in reserved_codes), None):
        raise document.make_error(["codes", code], f"{code} is a built-in code and cannot be declared again")
    _validate_rules(contract, layer)
    for index in range(len(spec.aggregates)):
        _validate_aggregate(contract, layer, index)
    _validate_migration(contract, layer)


def _validate_migration(contract: Contract, layer: ContractLayer) -> None:
    document, migration = layer.document, layer.spec.migration
    if migration is None:
        return
    for path_text in migration.forward:
        with document.locate_errors(["migration", "forward", path_text]):
            contract.parse_path(path_text)
    if migration.forward and not layer.spec.version:
        raise document.make_error(["migration"], "`migration` converts between MAJOR versions, so it needs `version`")


def _validate_rules(contract: Contract, layer: ContractLayer) -> None:
    document = layer.document
    rule_names = [rule.name for rule in contract.spec.rules]
    for index, rule in enumerate(layer.spec.rules):
        prefix = f"rule `{rule.name}`: "
        if rule_names.count(rule.name) > 1:
            raise document.make_error(["rules", index], f"{prefix}two rules have this name")
        if rule.code not in contract.codes:
            message = f"{prefix}declare {rule.code} under `codes`{format_suggestion(rule.code, contract.codes)}"
            raise document.make_error(["rules", index, "code"], message)
        with document.locate_errors(["rules", index, "each"], prefix):
            if rule.each and not isinstance(contract.parse_path(rule.each)[-1], Wildcard):
                raise ValueError("`each` must end in [] or .*")
        with document.locate_errors(["rules", index, "check"], prefix):
            contract.parse_rule(rule).check_types(contract.schema_tree)


def _validate_aggregate(contract: Contract, layer: ContractLayer, index: int) -> None:
    from readiness.contract.aggregates import compile_aggregate

    document, aggregate = layer.document, layer.spec.aggregates[index]
    prefix = f"aggregate `{aggregate.name}`: "
    if contract.rule_names.count(aggregate.name) > 1:
        raise document.make_error(["aggregates", index], f"{prefix}a rule or another aggregate has this name")
    compile_aggregate(contract, aggregate, lambda key: document.locate_errors(["aggregates", index, key], prefix))


def _require_scalar_field(contract: Contract, path_text: str, json_types: set[str], expected: str) -> None:
    path = contract.parse_path(path_text)
    if any(isinstance(segment, Wildcard) for segment in path):
        raise ValueError(f"`{path_text}` is inside a list or map, so a record has no single value for it")
    if not contract.schema_tree.get_node(path).types & json_types:
        raise ValueError(f"`{path_text}` must be {expected}")


def resolve_dating_path(contract: Contract, field_path: FieldPath, dated_by: str) -> FieldPath:
    """Return the numeric field named `dated_by`, searching the objects that enclose `field_path` from the innermost."""
    leaves = contract.schema_tree.get_leaves()
    numeric_paths = {path for path, node in leaves.items() if node.kind in ("number", "integer")}
    for prefix_length in reversed(range(len(field_path))):
        for path in numeric_paths:
            prefix, suffix = path[:prefix_length], path[prefix_length:]
            is_in_scope = prefix == field_path[:prefix_length] and all(isinstance(segment, str) for segment in suffix)
            if is_in_scope and ".".join(map(str, suffix)) == dated_by:
                return path
    suggestion = format_suggestion(dated_by, [*NAMED_DATING_POINTS, *(str(path[-1]) for path in numeric_paths)])
    raise ValueError(f"`dated_by: {dated_by}` names no numeric field in this or an enclosing object{suggestion}")
