"""Convert ODCS quality checks to rules and aggregates, whose SQL is validated like that of any contract.

A check that allows no violating row becomes a rule. Any other becomes an aggregate, which holds for each day.
"""

import json
import re
from collections.abc import Iterator
from itertools import accumulate, chain, count
from typing import Any

import duckdb

from readiness.contract import Contract
from readiness.contract.aggregates import compile_aggregate
from readiness.contract.schema_tree import FieldPath, get_innermost_item_path
from readiness.contract.spec import AggregateSpec, RuleSpec
from readiness.model.codes import FindingLevel
from readiness.odcs import standard
from readiness.odcs.elements import Element
from readiness.odcs.standard import JsonObject

_OPERATORS = {
    "mustBe": "= {}",
    "mustNotBe": "<> {}",
    "mustBeGreaterThan": "> {}",
    "mustBeGreaterOrEqualTo": ">= {}",
    "mustBeLessThan": "< {}",
    "mustBeLessOrEqualTo": "<= {}",
    "mustBeBetween": "between {} and {}",
    "mustNotBeBetween": "not between {} and {}",
}
_BOUND_OPERATORS = dict(zip(standard.BOUND_KEYWORDS, (">=", "<=", ">", "<"), strict=True))
_TIME_TYPES = {"date": "date", "date-time": "timestamptz"}  # The SQL type by JSON Schema `format`.
# The standard does not restrict `severity`. These are the values that datacontract-cli does not fail on.
_LEVELS_BY_SEVERITY: dict[str, FindingLevel] = {
    "info": "info",
    **dict.fromkeys(("warning", "warn", "low", "minor", "trivial"), "warn"),
}
_DEFAULT_CODES = {"reject": RuleSpec.model_fields["code"].default, "warn": "ODCS-W-QUALITY", "info": "ODCS-I-QUALITY"}
_QUERY_PATTERN = re.compile(
    r"select\s(?P<measure>.+?)\sfrom\s+(?P<table>\S+)(?:\s+where\s(?P<condition>.+))?", re.IGNORECASE | re.DOTALL
)
_TABLE_PLACEHOLDER_PATTERN = re.compile(r"\$?\{(object|model|table)\}")
_COLUMN_PLACEHOLDER_PATTERN = re.compile(r'["`]?\$?\{(property|field|column)\}["`]?')
_ROW_COUNT = "count(*)"


class QualityImporter:
    """Collects the keys `rules`, `aggregates` and `codes` for one schema object.

    Args:
        contract: The imported contract without its rules and aggregates.
        table_names: The names by which a query may refer to the object.
    """

    def __init__(self, contract: Contract, table_names: set[str]) -> None:
        self._contract, self._table_names = contract, {name.lower() for name in table_names}
        self._names: set[str] = set()
        self.rules: list[JsonObject] = []
        self.aggregates: list[JsonObject] = []
        self.codes: JsonObject = {}

    def import_checks(self, owner: Element, path: FieldPath) -> None:
        """Convert the checks of the field at `path`. An invalid one is omitted, or refused if an export wrote it."""
        for index, data in enumerate([*owner.pop("quality", ()), *self._iterate_implied_checks(owner, path)]):
            kind = data.get("metric") or data.get("type", "text")
            own_name = data.get("name") or data.get("id")
            name, label = own_name or f"{owner.location}-{kind}", own_name or f"{index + 1} ({kind})"
            check = owner.create_child(("quality", index), data, f"{owner.location}, check {label}")
            is_exported = data.get("engine") == standard.VENDOR or bool(check.custom.code)
            check.pop("name" if "name" in data else "id")
            try:
                self._add_check(check, name, self._convert_check(check, path))
            except ValueError as error:
                if is_exported:
                    raise check.make_error(str(error)) from None
                check.discard(str(error))

    def _iterate_implied_checks(self, owner: Element, path: FieldPath) -> Iterator[JsonObject]:
        """Yield a check for each constraint of a property that JSON Schema cannot express."""
        if owner.pop("unique") and self._contract.id_paths != [path]:
            yield {"name": f"{owner.location}-unique", "metric": "duplicateValues", "mustBe": 0}
        if not owner.options.keys() & _BOUND_OPERATORS:
            return
        node = dict(self._contract.schema_tree.walk()).get(path)
        formats = (str(schema.get("format")) for schema in node.possible_schemas) if node else ()
        if sql_type := next(filter(None, map(_TIME_TYPES.get, formats)), None):
            for keyword in filter(owner.options.__contains__, _BOUND_OPERATORS):
                bound = _format_literal(owner.options.pop(keyword))
                condition = f"{_format_column(path)}::{sql_type} {_BOUND_OPERATORS[keyword]} {bound}::{sql_type}"
                yield {"name": f"{owner.location}-{keyword}", "type": "bound", "condition": condition}

    def _convert_check(self, check: Element, path: FieldPath) -> JsonObject:
        """Return the keys of a rule, or those of an aggregate with `aggregate`. Raise ValueError for neither."""
        check_type = check.pop("type", "library")
        if check_type == "custom":
            engine, implementation = check.pop("engine"), check.pop("implementation")
            if engine != standard.VENDOR:
                raise ValueError(f"it is for the engine `{engine}`")
            allowed_keys = ({"aggregate", "by"}, {"check", "each", "gate"})
            if not isinstance(implementation, dict) or not any(implementation.keys() <= keys for keys in allowed_keys):
                raise ValueError("`implementation` must have `check`, `each` and `gate`, or `aggregate` and `by`")
            return implementation
        if check_type == "bound":
            return self._make_rule(path, check.pop("condition"))
        if check_type == "sql":
            measure, condition = self._parse_query(check.pop("query"), path)
        elif "metric" in check.data:
            measure, condition = _convert_metric(check, path)
        else:
            raise ValueError("it has no `metric` or `query` to run")
        comparison = _pop_comparison(check)
        unit = check.pop("unit", "rows").lower()
        if measure == _ROW_COUNT and condition and comparison in ("= 0", "<= 0"):
            return self._make_rule(path if check_type != "sql" else (), _negate_condition(condition))
        if get_innermost_item_path(path) and check_type != "sql":
            raise ValueError("an aggregate cannot read the items of a list or a map")
        if condition:
            measure = f"{measure} filter (where {condition})"
        if check_type != "sql" and unit in ("percent", "percentage", "%"):
            measure = f"100 * ({measure}) / {_ROW_COUNT}"
        check.add_note("changed", "it is an aggregate, which holds for each day's records and not for the whole table")
        return {"aggregate": f"({measure}) {comparison}"}

    def _make_rule(self, path: FieldPath, condition: str) -> JsonObject:
        item_path = get_innermost_item_path(path)
        return ({"each": self._contract.format_path(item_path)} if item_path else {}) | {"check": condition}

    def _parse_query(self, query: str, path: FieldPath) -> tuple[str, str | None]:
        """Return the selected expression and the condition of a query over the object alone."""
        if path and not get_innermost_item_path(path):
            query = _COLUMN_PLACEHOLDER_PATTERN.sub(lambda _: _format_column(path), query)
        match = _QUERY_PATTERN.fullmatch(query.strip().removesuffix(";").rstrip())
        table = match["table"].strip('"`').lower() if match else ""
        if not match or not (_TABLE_PLACEHOLDER_PATTERN.fullmatch(table) or table in self._table_names):
            raise ValueError("its query does not have the form `SELECT aggregate FROM {object} [WHERE condition]`")
        measure, condition = match["measure"].strip(), match["condition"]
        if condition and not re.fullmatch(r"\w+\s*\([^()]*\)", measure):
            raise ValueError("a query with `WHERE` must select a single call of an aggregate function")
        is_row_count = re.fullmatch(r"count\s*\(\s*[*1]\s*\)", measure, re.IGNORECASE)
        return _ROW_COUNT if is_row_count else measure, condition and condition.strip()

    def _add_check(self, check: Element, name: str, keys: JsonObject) -> None:
        """Add a rule or an aggregate. Raise ValueError if its SQL is invalid."""
        candidate_names = chain([name], (f"{name}-{number}" for number in count(2)))
        entry = {"name": next(name for name in candidate_names if name not in self._names)} | keys
        if "description" in check.data:
            entry["meaning"] = check.pop("description")
        severity = check.pop("severity")
        level = _LEVELS_BY_SEVERITY.get(severity.lower(), "reject") if severity else None
        if "aggregate" in entry:
            entry |= {"check": entry.pop("aggregate")} | ({"level": "warn"} if level in ("warn", "info") else {})
            compile_aggregate(self._contract, check.document.parse_model(AggregateSpec, entry, check.position))
            self.aggregates.append(entry)
        else:
            rule = check.document.parse_model(RuleSpec, entry, check.position)
            self._contract.parse_rule(rule).check_types(self._contract.schema_tree)
            self.rules.append(entry | {"code": self._choose_code(check, level)})
        self._names.add(entry["name"])

    def _choose_code(self, check: Element, level: FindingLevel | None) -> str:
        """Return the code in the custom property, unless the check's `severity`, as `level`, contradicts it."""
        code: str | None = check.pop_custom_key("code")
        definition = self._contract.codes.get(code or "")
        code_level = definition.level if definition else "reject"  # The codes of gates are not loaded yet.
        if code and (level is None or standard.SEVERITIES[code_level] == standard.SEVERITIES[level]):
            return code
        default_code: str = _DEFAULT_CODES[level or "reject"]
        if code:
            check.add_note("changed", f"its code is {default_code}, because {code} does not have its `severity`")
        if default_code not in self._contract.codes:
            self.codes[default_code] = {"level": level, "meaning": "An imported quality check is not met"}
        return default_code


def _convert_metric(check: Element, path: FieldPath) -> tuple[str, str | None]:
    """Return a library metric as an aggregate expression, and the condition on the rows that it counts."""
    metric, arguments, column = check.pop("metric"), dict(check.pop("arguments", {})), _format_column(path)
    conditions: list[str]
    if metric == "rowCount":
        measure, conditions = _ROW_COUNT, []
    elif metric == "duplicateValues" and path:
        measure, conditions = f"count({column}) - count(distinct {column})", []
    elif metric == "duplicateValues":
        columns = [_format_column((str(name),)) for name in _pop_list(arguments, "properties")]
        if not columns:
            raise ValueError("`duplicateValues` needs `arguments.properties`")
        measure, conditions = f"{_ROW_COUNT} - count(distinct row({', '.join(columns)}))", []
    elif not path:
        raise ValueError(f"`{metric}` applies only to a property")
    elif metric == "invalidValues":
        tests = [_format_membership(column, _pop_list(arguments, "validValues"))]
        if "pattern" in arguments:
            tests.append(f"regexp_matches({column}, {_format_literal(arguments.pop('pattern'))})")
        if not any(tests):
            raise ValueError("`invalidValues` needs `arguments.validValues` or `arguments.pattern`")
        measure, conditions = _ROW_COUNT, [f"not ({' and '.join(filter(None, tests))})"]
    else:
        missing_values = _pop_list(arguments, "missingValues") if metric == "missingValues" else []
        measure, conditions = _ROW_COUNT, [f"{column} is null", _format_membership(column, missing_values)]
    check.data |= {f"arguments.{name}": True for name in arguments}
    return measure, " or ".join(filter(None, conditions)) or None


def _pop_list(arguments: JsonObject, name: str) -> list[Any]:
    if not isinstance(values := arguments.pop(name, []), list):
        raise ValueError(f"`arguments.{name}` must be a list")
    return values


def _pop_comparison(check: Element) -> str:
    """The standard's schema requires exactly one operator."""
    key = next(key for key in _OPERATORS if key in check.data)
    operands = check.pop(key) if key.endswith("Between") else [check.pop(key)]
    return _OPERATORS[key].format(*map(_format_literal, operands))


def _negate_condition(condition: str) -> str:
    """Return X for `NOT (X)`, which is how an export writes the rule X."""
    if match := re.fullmatch(r"not\s*\((.*)\)", condition, re.IGNORECASE | re.DOTALL):
        content = match[1].encode()
        steps = ({b"(": 1, b")": -1}.get(content[offset : offset + 1], 0) for offset, _ in duckdb.tokenize(match[1]))
        if min(accumulate(steps, initial=0)) == 0:  # The first parenthesis is closed only by the last.
            return match[1]
    return f"not ({condition})"


def _format_column(path: FieldPath) -> str:
    """Return the SQL for the field at `path`, relative to the innermost list item or map value."""
    keys = path[len(get_innermost_item_path(path)) :]
    return ".".join('"{}"'.format(str(key).replace('"', '""')) for key in keys) or "item"


def _format_membership(column: str, values: list[Any]) -> str:
    """Return a test that `column` is one of the non-null `values`, or "" if there are none."""
    texts = [_format_literal(value) for value in values if isinstance(value, str)]
    others = [_format_literal(value) for value in values if value is not None and not isinstance(value, str)]
    tests = [
        f"{operand} in ({', '.join(items)})"
        for operand, items in ((f"{column}::text", texts), (column, others))
        if items
    ]
    return f"({' or '.join(tests)})" if len(tests) > 1 else "".join(tests)


def _format_literal(value: object) -> str:
    if isinstance(value, str):
        return "'{}'".format(value.replace("'", "''"))
    if not isinstance(value, int | float):
        raise ValueError("a value in it is not text, a number or a boolean")
    return json.dumps(value)
