"""Citation grading for the quality gate G2.

A citation is an entry of a measurement record's `see` or `references`, and names a specification that it follows. It is
exact if it has a volume (the document), a version and an anchor (a location in it), as in `Volume v1.1:S20-1`. A URL or
a version alias such as `latest` rejects its record. Any other entry is a warning.

A *finding* is a validation result that is attached to a record. G2 is the check that requires 90% exact citations.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from readiness.contract import Contract
from readiness.contract.expressions import evaluate_expressions
from readiness.contract.schema_tree import SchemaNode
from readiness.model.finding import Finding
from readiness.profiles.inbound.gates import GATE_CODES
from readiness.validation.record_scopes import RecordScopes

CitationGrade = Literal["exact", "inexact", "rejected"]

_CITATION_FIELDS = ("see", "references")
_VERSIONED_VOLUME = r'[^\s":]+(?: [^\s":]+)*? v[0-9]+(?:\.[0-9]+)*'
_ANCHOR = r"(?:Ch\. ?\w+ )?(?!Ch\. ?\w+$)[\w§][\w./-]*"
_EXACT_CITATION = re.compile(rf'{_VERSIONED_VOLUME}: ?{_ANCHOR}|"{_VERSIONED_VOLUME}" {_ANCHOR}')
_URL = re.compile(r"://|\bwww\.", re.IGNORECASE)
_LATEST_ALIAS = re.compile(r"\bv?latest\b", re.IGNORECASE)
# These words can occur in a title, so they count as aliases only in the position of the version.
_VERSION_ALIAS = re.compile(r'[ @]v?(current|newest|stable|nightly|head|main|master|dev)(:|"|$)', re.IGNORECASE)


def _make_finding(code: str, expected: str, got: str | None = None) -> Finding:
    definition = GATE_CODES["G2"][code]
    return Finding(code, definition.level, definition.family, expected=expected, got=got)


REJECTED_CITATION = _make_finding("RD-CITATION", "citations of a fixed version", "a URL, or an alias such as `latest`")
INEXACT_CITATION = _make_finding(
    "RD-W-CITATION", "citations with a volume, version and anchor, as in `Volume v1.1:S20-1`"
)
# Unless a record has exactly one citation and it is exact, this finding stores its counts in `got`, as in "2 of 3".
# G2 sums them to get the fraction of exact citations.
CITATION_COUNT = _make_finding("RD-CITED", "exact citations")


def grade_citation(citation: object) -> CitationGrade:
    if not isinstance(citation, str):
        return "inexact"
    if _URL.search(citation) or _LATEST_ALIAS.search(citation):
        return "rejected"
    if _EXACT_CITATION.fullmatch(citation):
        return "exact"
    return "rejected" if _VERSION_ALIAS.search(citation) else "inexact"


def has_citation_fields(contract: Contract) -> bool:
    return any(name in contract.schema_tree.columns for name in _CITATION_FIELDS)


def parse_citation_counts(finding: Finding) -> tuple[int, int]:
    """Return the exact and the total citation count of a record that has this `CITATION_COUNT` finding."""
    exact_count, total_count = (finding.got or "").split(" of ")
    return int(exact_count), int(total_count)


def check_citations(contract: Contract, scopes: RecordScopes) -> Iterator[tuple[Finding, set[int]]]:
    """Yield each citation finding with the indexes of the records that have it. `scopes` holds a batch of records."""
    columns = contract.schema_tree.columns
    json_columns = [
        _encode_as_json(columns[name], scopes.get_values((name,))) for name in _CITATION_FIELDS if name in columns
    ]
    # Most records have the same citations, so each distinct combination is graded once.
    combinations = pc.binary_join_element_wise(*json_columns, "\n").dictionary_encode()
    dictionary_indexes_by_finding: dict[Finding, list[int]] = defaultdict(list)
    for dictionary_index, combination in enumerate(combinations.dictionary.to_pylist()):
        for finding in _get_findings(combination.split("\n")):
            dictionary_indexes_by_finding[finding].append(dictionary_index)
    for finding, dictionary_indexes in dictionary_indexes_by_finding.items():
        yield finding, scopes.find_records((), pc.is_in(combinations.indices, pa.array(dictionary_indexes, pa.int32())))


def _get_findings(field_texts: list[str]) -> Iterator[Finding]:
    """Yield the findings of one record, given the JSON text of each of its citation fields."""
    grades: list[CitationGrade] = []
    for value in map(msgspec.json.decode, field_texts):
        if value is not None:
            grades += map(grade_citation, value if isinstance(value, list) else [value])
    if grades != ["exact"]:
        yield CITATION_COUNT._replace(got=f"{grades.count('exact')} of {len(grades)}")
    if "rejected" in grades:
        yield REJECTED_CITATION
    if "inexact" in grades:
        yield INEXACT_CITATION


def _encode_as_json(node: SchemaNode, values: pa.Array) -> pa.Array:
    if node.kind != "json":
        values = evaluate_expressions(["to_json(value)::text"], pa.table({"value": values})).column(0).combine_chunks()
    return values.fill_null("null")
