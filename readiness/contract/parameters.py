"""Substitute `$name` parameters in a rule's SQL with values from the contract. An unset parameter is null."""

import re

from readiness.common.text import format_suggestion
from readiness.contract.extension import load_contract_extensions
from readiness.contract.spec import ContractSpec

# String literals, quoted identifiers and comments are matched only so that a `$name` inside them is skipped.
_PARAMETER_PATTERN = re.compile(
    r"""\b[eE]'(?:\\.|[^'\\])*'|'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|(\$\w*\$).*?\1|(?<!\w)\$(?P<name>[A-Za-z_]\w*)""",
    re.DOTALL,
)


def substitute_parameters(sql: str, spec: ContractSpec) -> str:
    """Return `sql` with a literal in place of `$major` and of each parameter that an extension defines."""
    if "$" not in sql:
        return sql
    literals = {"major": format_sql_literal(get_major_version(spec.version), "hugeint")}
    for extension in load_contract_extensions():
        literals.update(extension.get_rule_parameters(spec))

    def get_replacement(match: re.Match[str]) -> str:
        name = match["name"]
        if not name:
            return match[0]
        if name not in literals:
            raise ValueError(f"the contract has no parameter `${name}`{format_suggestion(name, literals)}")
        return literals[name]

    return _PARAMETER_PATTERN.sub(get_replacement, sql)


def format_sql_literal(value: object, sql_type: str) -> str:
    """Format `value` as an escaped DuckDB literal that is cast to `sql_type`."""
    text = "null" if value is None else "'{}'".format(str(value).replace("'", "''"))
    return f"({text}::{sql_type})"


def get_major_version(version: object) -> int | None:
    """Return the MAJOR number of a version such as `2.1.0` or `v2`, or None if `version` has another form."""
    match = re.match(r"v?([0-9]{1,30})(\.|$)", str(version))
    return int(match[1]) if match else None
