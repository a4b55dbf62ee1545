"""Render the files of a new project, formatted and commented for editing by hand."""

import json
import textwrap
from dataclasses import dataclass
from datetime import date

from readiness.common.text import format_count
from readiness.contract.suggestions.document_editor import format_yaml_scalar, format_yaml_value
from readiness.scaffold.dataset_plan import DatasetPlan
from readiness.scaffold.inference.contract_inference import InferredContract

DAGSTER_FILES = {
    "workspace.yaml": """\
# Where Dagster finds this project. The module reads readiness.yaml from the working directory.
load_from:
  - python_module:
      module_name: readiness.dagster.project
      working_directory: .
""",
    "dagster.yaml": "telemetry:\n  enabled: false\n",
}
_EXAMPLE_RULES = "# rules:\n#   - name: total-is-not-negative\n#     check: total >= 0\n"
_IDENTITY_COMMENTS = {
    "id": "changing it later needs a MAJOR version",
    "duplicates": "how copies of one id with different contents are resolved",
    "zone": "of the times in `latest_by` that have no UTC offset",
}
_MAX_COMMENT_COLUMN = 44


@dataclass(frozen=True)
class _YamlEntry:
    """One `key: value  # comment` line. Without a `value`, the line is commented out and shows `example`."""

    key: str
    value: str | None = None
    comment: str = ""
    example: str = ""


def render_settings_yaml(datasets_text: str) -> str:
    """Return the text of `readiness.yaml`, given the results of `render_dataset_yaml`."""
    return f"# Paths are relative to this file.\ndatasets:\n{textwrap.indent(datasets_text, '  ')}"


def render_dataset_yaml(dataset_name: str, contract_reference: str, plan: DatasetPlan, end_day: date | None) -> str:
    """Return one entry of `datasets` in `readiness.yaml`, without indentation."""
    pattern = plan.pattern
    files = format_yaml_scalar(pattern.text)
    entries = [_YamlEntry("contract", format_yaml_scalar(contract_reference))]
    if pattern.days:
        end, year_end = str(end_day) if end_day else None, f"{pattern.days[-1].year}-12-31"
        entries += [
            _YamlEntry("files", files, comment="{day} is each day's date"),
            _YamlEntry("start", str(pattern.days[0])),
            _YamlEntry("end", end, example=year_end, comment="without it, a file is expected every day"),
            _YamlEntry("missing", example="ok", comment="if days without a file are normal"),
            _YamlEntry("grace", example="2h", comment="how long after the end of a day its file may still arrive"),
        ]
    else:
        entries.append(_YamlEntry("files", files, comment="also matches rotated and compressed copies"))
    for key, value in plan.format_settings.model_dump(exclude_defaults=True).items():
        entries.append(_YamlEntry(key, format_yaml_value(value).replace("${", "$${")))
    entries += [
        _YamlEntry("timezone", example="Europe/Paris", comment="of the days; the default is UTC"),
        _YamlEntry("tolerate", example="{records_valid: 0.001}", comment="the failure rate that only warns"),
        _YamlEntry("quarantine", example="14d", comment="keep rejected lines this long, for replay"),
        _YamlEntry(
            "publish", example=f"published/{dataset_name}", comment="keep the days that do not fail here, as Parquet"
        ),
    ]
    return f"{format_yaml_scalar(dataset_name)}:\n{_render_entries(entries, indent='  ')}"


def render_contract_yaml(contract_name: str, contract: InferredContract) -> str:
    """Return the text of `contract.yaml`."""
    spec = contract.spec
    closed = "true" if spec.closed else None
    entries = [
        _YamlEntry("name", format_yaml_scalar(contract_name)),
        _YamlEntry("version", spec.version, comment="`readiness contract diff` gives the bump that a change needs"),
        _YamlEntry("schema", "schema.json"),
        *_list_identity_entries(contract),
        _make_event_time_entry(contract),
        _YamlEntry("closed", closed, example="true", comment="reject keys that the schema does not list"),
    ]
    if spec.guard:
        guard = format_yaml_scalar(spec.guard)
        entries.append(_YamlEntry("guard", guard, comment="the prefix of the first line of each file"))
    if raised_limits := spec.limits.model_dump(exclude_defaults=True):
        limits = ", ".join(f"{name}: {value}" for name, value in raised_limits.items())
        entries.append(_YamlEntry("limits", f"{{{limits}}}", comment="raised to fit the samples"))
    header = f"# Inferred from {format_count(contract.record_count, 'sample record')}.\n"
    return f"{header}{_render_entries(entries)}\n{_EXAMPLE_RULES}"


def render_schema_json(value: object, indent: str = "", *, is_properties_object: bool = False) -> str:
    """Return a JSON Schema as indented JSON, in which a subschema with no nested `properties` takes one line."""
    single_line = json.dumps(value, ensure_ascii=False)
    if isinstance(value, list) and value and isinstance(value[0], dict):  # The branches of `anyOf`.
        branches = ",\n".join(f"{indent}  {json.dumps(branch, ensure_ascii=False)}" for branch in value)
        return f"[\n{branches}\n{indent}]"
    is_leaf_subschema = bool(indent) and not is_properties_object and '"properties": {' not in single_line
    if not isinstance(value, dict) or is_leaf_subschema:
        return single_line
    member_indent = f"{indent}  "
    members = []
    for key, member in value.items():
        is_properties_keyword = key == "properties" and not is_properties_object  # It could be a field name.
        text = render_schema_json(member, member_indent, is_properties_object=is_properties_keyword)
        members.append(f"{member_indent}{json.dumps(key, ensure_ascii=False)}: {text}")
    return "{\n" + ",\n".join(members) + f"\n{indent}}}"


def _list_identity_entries(contract: InferredContract) -> list[_YamlEntry]:
    """Return the entries for `id` and `duplicates`, followed by the proposed ones as comments."""
    entries = []
    keys, proposed_keys = (
        spec.model_dump(mode="json", include={"id", "duplicates", "zone"}, exclude_defaults=True)
        for spec in (contract.spec, contract.proposed_spec)
    )
    for key, value in keys.items():
        entries.append(_YamlEntry(key, _format_identity_value(value), comment=_IDENTITY_COMMENTS[key]))
    for key, value in proposed_keys.items():
        comment = "instead of the id above" if key in keys else _IDENTITY_COMMENTS[key]
        entries.append(_YamlEntry(key, example=_format_identity_value(value), comment=comment))
    return entries or [_YamlEntry("id", example="event_id", comment=_IDENTITY_COMMENTS["id"])]


def _format_identity_value(value: object) -> str:
    return format_yaml_value(value[0] if isinstance(value, list) and len(value) == 1 else value)


def _make_event_time_entry(contract: InferredContract) -> _YamlEntry:
    if event_time := contract.spec.event_time:
        keys = event_time.model_dump(exclude_defaults=True)
        return _YamlEntry("event_time", format_yaml_value(keys if len(keys) > 1 else event_time.path))
    if event_time := contract.proposed_spec.event_time:
        keys = event_time.model_dump(exclude_defaults=True)
        uncertain_keys = " and ".join(f"`{key}`" for key in keys if key != "path")
        return _YamlEntry("event_time", example=format_yaml_value(keys), comment=f"confirm {uncertain_keys}")
    return _YamlEntry("event_time", example="ts")


def _render_entries(entries: list[_YamlEntry], indent: str = "") -> str:
    """Return one line for each entry, with the comments aligned."""
    pairs = [f"{entry.key}: {entry.value}" if entry.value else f"# {entry.key}: {entry.example}" for entry in entries]
    width = min(max(map(len, pairs)), _MAX_COMMENT_COLUMN)
    lines = (
        f"{pair:{width}}  # {entry.comment}" if entry.comment else pair
        for pair, entry in zip(pairs, entries, strict=True)
    )
    return "".join(f"{indent}{line}\n" for line in lines)
