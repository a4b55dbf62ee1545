"""Convert an ODCS document to one contract for each of its schema objects."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from readiness.common.documents import Document, dump_yaml
from readiness.common.errors import ContractError
from readiness.contract import Contract
from readiness.contract.loading import NO_BASE, ContractLayer, build_contract
from readiness.contract.paths import format_path
from readiness.contract.schema_loading import load_schema
from readiness.contract.schema_tree import SchemaNode
from readiness.contract.spec import ContractSpec
from readiness.model.conversion import ConversionNote
from readiness.odcs import standard
from readiness.odcs.elements import Element
from readiness.odcs.quality_import import QualityImporter
from readiness.odcs.schema_import import SchemaImporter
from readiness.odcs.standard import JsonObject

CONTRACT_FILE, SCHEMA_FILE = "contract.yaml", "schema.yaml"
# Standard keys state these, or they name other files.
_RESERVED_KEYS = ("name", "version", "schema", "extends", "draft", "rules", "aggregates")


@dataclass(frozen=True)
class ImportedContract:
    object_name: str
    contract: Contract
    files: dict[str, str]  # The text of each file, by name.


def import_document(document: Document) -> tuple[list[ImportedContract], list[ConversionNote]]:
    """Return the contracts, and what they do not carry over. Raise `ContractError` if one would not load."""
    standard.validate_document(document)
    root = Element(document, (), document.data, "the document")
    objects = [
        root.create_child(("schema", index), data, data["name"]) for index, data in enumerate(root.pop("schema", ()))
    ]
    if not objects:
        raise document.make_error(["schema"], "`schema` has no object, so there is nothing to validate records against")
    del root.data["apiVersion"], root.data["kind"]
    if root.data.get("status") == standard.EXPORT_STATUS:
        root.pop("status")
    name = root.pop("name") if len(objects) == 1 else None
    if root.data["id"] in (name, objects[0].location):
        root.pop("id")
    version = _pop_version(root)
    contracts = [_import_object(element, {"name": name or element.location, **version}) for element in objects]
    return contracts, list(root.iterate_notes())


def _pop_version(root: Element) -> JsonObject:
    version = root.pop("version")
    try:
        ContractSpec(version=version)
    except ValidationError:
        if version != standard.NO_VERSION:
            root.add_note("omitted", f"version `{version}`, which is not three numbers such as 1.0.0")
        return {}
    return {"version": version}


def _import_object(element: Element, spec: JsonObject) -> ImportedContract:
    object_name = element.pop("name")
    schema_importer = SchemaImporter(element)
    schema = schema_importer.import_schema()
    spec = spec | {"schema": SCHEMA_FILE} | _pop_settings(element, schema_importer, SchemaNode(schema))
    # A gate needs its rules, which are not converted yet.
    base_contract, _ = _build_contract(element, spec | {"quality_gates": []}, schema)
    quality = QualityImporter(base_contract, {object_name, element.data.get("physicalName", object_name)})
    for path, owner in schema_importer.elements.items():
        quality.import_checks(owner, path)
    keys = {"codes": spec.pop("codes", {}) | quality.codes, "rules": quality.rules, "aggregates": quality.aggregates}
    spec |= {key: value for key, value in keys.items() if value}
    return ImportedContract(object_name, *_build_contract(element, spec, schema))


def _pop_settings(element: Element, importer: SchemaImporter, root: SchemaNode) -> JsonObject:
    """Return the keys of `contract.yaml` that the custom properties and the primary key give."""
    settings = {key: value for key, value in element.pop_custom_key("contract").items() if value is not None}
    if key := next((key for key in _RESERVED_KEYS if key in settings), None):
        raise element.make_error(f"the custom property `{standard.VENDOR}` may not set `contract.{key}`")
    element.document.parse_model(ContractSpec, settings, (*element.position, "customProperties"))
    key_positions = {
        path: max(owner.pop("primaryKeyPosition", 0), 0)
        for path, owner in importer.elements.items()
        if owner.pop("primaryKey")
    }
    if key_positions and "id" in settings:
        raise element.make_error("both `primaryKey` and `customProperties` set the id; remove one of them")
    if id_paths := [format_path(root, path) for path in sorted(key_positions, key=key_positions.__getitem__)]:
        settings = {"id": id_paths if len(id_paths) > 1 else id_paths[0]} | settings
    if importer.registry:
        fields = {format_path(root, path): field for path, field in importer.registry.items()}
        settings["fields"] = fields | settings.get("fields", {})
    return ({"extends": NO_BASE} if "path" in settings else {}) | settings  # An export includes the implied base.


def _build_contract(element: Element, spec: JsonObject, schema: JsonObject) -> tuple[Contract, dict[str, str]]:
    """Return the contract and its files, which are validated as `load_contract` does, before any is written."""
    # A value that occurs twice would become a YAML alias.
    files = {
        name: dump_yaml(json.loads(json.dumps(data))) for name, data in ((CONTRACT_FILE, spec), (SCHEMA_FILE, schema))
    }
    try:
        document, schema_document = (
            Document.from_bytes(Path(name), text.encode(), ContractError) for name, text in files.items()
        )
        loaded_schema = load_schema(schema_document, Path(os.devnull), None)  # A `$ref` can reach no file.
        layer = ContractLayer(document, document.parse_model(ContractSpec, document.data), loaded_schema)
        return build_contract([layer]), files
    except ContractError as error:
        raise element.make_error(re.sub(r"^\w+\.yaml(:\d+)?: ", "", str(error))) from None
