"""Converts a day's tables and their columns to Dagster metadata.

Each table is one asset, and a day is a partition. A *read* is one recorded attempt to read a source (a file, stream or
request). In stored names, a `store` is a source. The *fingerprint* is a hash of the kept (valid and deduplicated)
records.
"""

from typing import Any

import dagster as dg
import msgspec
import pyarrow as pa

from readiness.dagster.dataset_binding import DatasetBinding
from readiness.query.day_table_schemas import TableColumn, TableName
from readiness.query.day_tables import DayTables
from readiness.reporting.markdown import render_markdown
from readiness.reporting.redaction import remove_record_values

_MAX_TABLE_ROWS = 100
_MAX_PREVIEW_ROWS = 10


def build_column_metadata(binding: DatasetBinding, columns: list[TableColumn]) -> dict[str, Any]:
    """Return the column schema and the column lineage, under the keys that Dagster's UI recognizes."""

    def parse_dependency(qualified_name: str) -> dg.TableColumnDep:
        table_name, _, column_name = qualified_name.partition(".")
        return dg.TableColumnDep(binding.get_asset_key(table_name), column_name)

    return {
        "dagster/column_schema": dg.TableSchema(
            [dg.TableColumn(column.name, str(column.type), column.description) for column in columns]
        ),
        "dagster/column_lineage": dg.TableColumnLineage(
            {column.name: list(map(parse_dependency, column.upstream_columns.split())) for column in columns}
        ),
    }


def build_content_metadata(tables: DayTables, table_name: TableName) -> dict[str, Any]:
    """Return the counts and sample rows that are specific to one table."""
    report, counts = tables.report, tables.report.counts
    match table_name:
        case "raw_reads":
            latest_reads = _convert_arrow_table(tables.read_table(table_name)[-_MAX_TABLE_ROWS:])
            return {"reads": latest_reads, "audit_entry": dg.MetadataValue.json(tables.read_latest_audit_entry())}
        case "parsed_stores":
            sources = tables.read_table(table_name)
            hints = sources.select(["store", "hint"]).drop_null()  # In a wider table, Dagster wraps every word.
            return {
                **({"hints": _convert_arrow_table(hints[:_MAX_TABLE_ROWS])} if hints else {}),
                "stores": _convert_arrow_table(sources.drop_columns("hint")[:_MAX_TABLE_ROWS]),
                "damaged_lines": counts.damaged_lines,
            }
        case "validated_records":
            return {"valid": counts.valid, "contract": dg.MetadataValue.json(report.contract.model_dump())}
        case "conflict_index":
            return {
                "conflict_groups": counts.conflict_groups,
                "repeats": counts.repeats,
                "superseded": counts.superseded,
            }
        case "kept_set":
            preview = _convert_arrow_table(tables.read_kept_preview(_MAX_PREVIEW_ROWS).drop_columns("_rd_id"))
            return {"preview": preview, "fingerprint": report.fingerprint}
        case "readiness_report":
            markdown = dg.MetadataValue.md(render_markdown(remove_record_values(report)))
            return {"status": report.days[0].status, "report": markdown}


def build_table_value(rows: list[dict[str, Any]], column_names: list[str]) -> dg.TableMetadataValue:
    """Return a table value. Unlike a Markdown value, it never interprets a file name or an id as markup."""
    return dg.MetadataValue.table(
        [dg.TableRecord({name: row.get(name) for name in column_names}) for row in rows],
        dg.TableSchema([dg.TableColumn(name) for name in column_names]),
    )


def _convert_arrow_table(table: pa.Table) -> dg.TableMetadataValue:
    return build_table_value(msgspec.to_builtins(table.to_pylist()), table.column_names)
