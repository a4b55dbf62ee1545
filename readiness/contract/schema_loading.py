"""Load a JSON Schema file and bundle the files that it references, which must be in the contract's directory."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

import jsonschema_rs

from readiness.common.documents import Document, DocumentPath
from readiness.common.errors import ContractError, ReadinessError
from readiness.common.text import format_suggestion
from readiness.contract.ignored_keywords import find_ignored_constraints
from readiness.contract.schemas import (
    BASE_URI,
    DRAFTS,
    SchemaDocument,
    find_keyword_values,
    get_id_keyword,
    restore_key_order,
)
from readiness.contract.spec import SchemaDraft

_DEFAULT_DRAFT: SchemaDraft = "2020-12"
# Snowplow's self-describing schemas extend draft 4 with the annotation `self`.
_SNOWPLOW_META_SCHEMA_PATTERN = re.compile(r"iglucentral\.com/schemas/com\.snowplowanalytics\.self-desc/schema/.*")
_TYPE_NAMES = ("null", "boolean", "integer", "number", "string", "array", "object")


def load_schema(document: Document, directory: Path, declared_draft: SchemaDraft | None) -> SchemaDocument:
    """Return the schema in `document`, bundled with the files under `directory` that it references.

    `declared_draft` is the contract's `draft` key, which overrides `$schema`.
    """
    if not isinstance(document.data, dict | bool):
        raise document.make_error((), "a JSON Schema is an object")
    if isinstance(document.data, bool):
        return SchemaDocument(document.data, declared_draft or _DEFAULT_DRAFT, (document.path.absolute(),))
    draft = declared_draft or _detect_draft(document)
    content = document.data | {"$schema": DRAFTS[draft].uri}
    resolver = _ReferenceResolver(document, directory, draft, declared_draft)
    try:
        bundled = jsonschema_rs.bundle(
            content, retriever=resolver.retrieve_schema, draft=DRAFTS[draft].library_id, base_uri=BASE_URI
        )
        referenced_documents = resolver.documents_by_uri.values()
        source_schemas = [content, *(referenced.data for referenced in referenced_documents)]
        source_files = tuple(source.path.absolute() for source in (document, *referenced_documents))
        schema = SchemaDocument(restore_key_order(bundled, source_schemas), draft, source_files)
        _ = schema.validator  # Raises if the schema is invalid.
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise resolver.first_error or resolver.translate_error(error) from None
    warnings = [
        f"{source.format_location(location)}: {message}"
        for source in (document, *referenced_documents)
        for location, message in find_ignored_constraints(source.data, declared_draft or _detect_draft(source, draft))
    ]
    return replace(schema, warnings=tuple(warnings))


@dataclass
class _ReferenceResolver:
    """Loads the targets of `$ref` from disk. A URI is resolved relative to the root schema's `$id`, if it has one."""

    root: Document
    directory: Path
    draft: SchemaDraft
    declared_draft: SchemaDraft | None
    documents_by_uri: dict[str, Document] = field(default_factory=dict)
    first_error: ReadinessError | None = None  # Saved because jsonschema-rs wraps a retriever's exception.

    def retrieve_schema(self, uri: str) -> Any:
        try:
            document = self.documents_by_uri[uri] = Document.load(self._resolve_file(uri), ContractError)
            if isinstance(document.data, dict) and "$schema" in document.data:
                return document.data | {"$schema": DRAFTS[self.declared_draft or _detect_draft(document)].uri}
            return document.data
        except ReadinessError as error:
            self.first_error = self.first_error or error
            raise

    def translate_error(self, error: Exception) -> ReadinessError:
        """Convert a jsonschema-rs exception into an error that gives the file and line."""
        cause = getattr(error, "message", str(error)).splitlines()[0].replace(BASE_URI, "")
        if match := re.match(r"(?:Pointer|Anchor) '(.*)' does not exist", cause):
            return self._make_missing_fragment_error(match[1])
        document, location = self.root, list(getattr(error, "instance_path", ()))
        if len(location) > 1 and location[1] in self.documents_by_uri:  # A bundled file is at `$defs/{uri}`.
            document, location = self.documents_by_uri[location[1]], location[2:]
        if location[-1:] == ["type"] and "anyOf" in cause:
            suggestion = format_suggestion(str(getattr(error, "instance", "")), _TYPE_NAMES)
            cause = f"the types are {', '.join(_TYPE_NAMES)}{suggestion}"
        location_text = f" at `{'.'.join(map(str, location))}`" if location else ""
        return document.make_error(location, f"not a valid JSON Schema{location_text}: {cause}")

    def _make_missing_fragment_error(self, fragment: str) -> ReadinessError:
        document, location, reference = self._find_reference(lambda uri: unquote(uri).endswith(f"#{fragment}"))
        keywords = [keyword for keyword in ("$defs", "definitions") if isinstance(document.data.get(keyword), dict)]
        definitions = [f"#/{keyword}/{name}" for keyword in keywords for name in document.data[keyword]]
        suggestion = format_suggestion(reference, definitions)
        return document.make_error(location, f"`$ref` to {reference or fragment}, which does not exist{suggestion}")

    def _resolve_file(self, uri: str) -> Path:
        root_id = self.root.data.get(get_id_keyword(self.draft))
        # `urljoin` joins only the schemes that it knows, so `contract:` is replaced by `file:`.
        base_uri = BASE_URI.replace("contract:", "file:")
        root_url = urlsplit(urljoin(base_uri, root_id if isinstance(root_id, str) else ""))
        target_url = urlsplit(re.sub("^contract:", "file:", uri))
        relative_path = posixpath.relpath(f"/{target_url.path}", f"/{posixpath.dirname(root_url.path)}")
        file = (self.root.path.parent / unquote(relative_path)).resolve()
        is_same_origin = (target_url.scheme, target_url.netloc) == (root_url.scheme, root_url.netloc)
        if is_same_origin and file.is_relative_to(self.directory.resolve()) and file.is_file():
            return file
        raise self._make_missing_file_error(posixpath.basename(target_url.path), relative_path)

    def _make_missing_file_error(self, file_name: str, relative_path: str) -> ReadinessError:
        document, location, reference = self._find_reference(
            lambda uri: unquote(uri).partition("#")[0].endswith(unquote(file_name))
        )
        sibling_names = (sibling.name for sibling in document.path.parent.glob("*.*") if sibling != document.path)
        advice = "references are never fetched, so save it there" if "://" in reference else "check the name"
        return document.make_error(
            location,
            f"`$ref` to {reference or relative_path}, which is not a file in the contract's directory: "
            f"{advice}{format_suggestion(file_name, sibling_names)}",
        )

    def _find_reference(self, predicate: Callable[[str], bool]) -> tuple[Document, DocumentPath, str]:
        """Return the document, location and value of the first `$ref` that satisfies `predicate`."""
        for document in (self.root, *self.documents_by_uri.values()):
            for location, reference in find_keyword_values(document.data, "$ref"):
                if predicate(reference):
                    return document, location, reference
        return self.root, (), ""


def _detect_draft(document: Document, default: SchemaDraft = _DEFAULT_DRAFT) -> SchemaDraft:
    if not isinstance(document.data, dict) or "$schema" not in document.data:
        return default
    for draft, identifiers in DRAFTS.items():
        if _normalize_draft_uri(identifiers.uri) == _normalize_draft_uri(document.data["$schema"]):
            return draft
    if _SNOWPLOW_META_SCHEMA_PATTERN.fullmatch(_normalize_draft_uri(document.data["$schema"])):
        return "4"
    message = f"unknown `$schema`; say which draft it is with the contract's `draft:` ({', '.join(DRAFTS)})"
    raise document.make_error(["$schema"], message)


def _normalize_draft_uri(uri: object) -> str:
    return re.sub(r"^https?://|#$", "", str(uri))
