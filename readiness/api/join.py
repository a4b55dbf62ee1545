"""The arguments of `Dataset.join` and `Dataset.export_join`, and their checks."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path
from typing import Any, NamedTuple, Required, cast

import pyarrow as pa

from readiness.api.arguments import SnapshotSelection, parse_delay
from readiness.api.dataset_context import DatasetContext
from readiness.common.errors import UsageError
from readiness.common.output_files import PathLike
from readiness.common.user_paths import expand_user
from readiness.config.format_settings import parse_format_settings
from readiness.export.earlier_outputs import require_replaceable
from readiness.export.guard import require_safe_outputs
from readiness.export.row_stream import RowStream, require_no_failed_days
from readiness.export.writer import get_export_format, write_export
from readiness.model.join_counts import JoinCounts, JoinResult
from readiness.model.report import Report
from readiness.prediction.join import PointInTimeJoin
from readiness.prediction.joined_rows import open_joined_rows
from readiness.query.snapshot_report import build_snapshot_report
from readiness.sources.in_memory import ArrowStream


class JoinArguments(SnapshotSelection, total=False):
    """The keywords of a join, with those that select the dataset's days and snapshot.

    Attributes:
        on: The field path that each key column of the entities equals, or the names that both have.
        time: The entities' column of times, which need a time zone.
        max_age: How long before an entity's time its record's event time may be, such as `7d`.
        columns: The paths of the fields to add; by default all top-level fields.
        allow_failed: Also use the kept records of failed days.
        format: With `csv` and `records_path`, how to read a file of entities, as for `check`.
    """

    on: Required[Mapping[str, str] | Sequence[str] | str]
    time: Required[str]
    max_age: timedelta | str | None
    columns: Sequence[str] | None
    allow_failed: bool
    format: str | None
    csv: Mapping[str, Any] | None
    records_path: str | None


class _JoinSummary(NamedTuple):
    counts: JoinCounts
    report: Report


@contextmanager
def open_join(
    context: DatasetContext, entities: PathLike | ArrowStream, arguments: JoinArguments
) -> Iterator[tuple[RowStream, _JoinSummary]]:
    if not isinstance(entities, str | os.PathLike | ArrowStream):
        raise UsageError(
            f"`entities` is a {type(entities).__name__}; expected a path, or a table with `__arrow_c_stream__`"
        )
    if missing_names := sorted(JoinArguments.__required_keys__ - arguments.keys()):
        raise TypeError(f"missing keyword argument {missing_names[0]!r}")
    remaining: dict[str, Any] = dict(arguments)
    on, time_column, max_age = remaining.pop("on"), remaining.pop("time"), remaining.pop("max_age", None)
    columns, allow_failed = remaining.pop("columns", None), remaining.pop("allow_failed", False)
    settings = parse_format_settings(*(remaining.pop(name, None) for name in ("format", "csv", "records_path")))
    keys = on if isinstance(on, Mapping) else {name: name for name in _wrap_text(on)}
    max_age = None if max_age is None else parse_delay(max_age, "max_age")
    with context.open_snapshot(cast(SnapshotSelection, remaining)) as snapshot:
        join = PointInTimeJoin(snapshot, keys, columns and _wrap_text(columns), max_age)
        report = build_snapshot_report(snapshot)
        if not allow_failed:
            require_no_failed_days(report)
        with open_joined_rows(join, entities, time_column, settings) as (rows, counts):
            yield rows, _JoinSummary(counts, report)


def export_join(
    context: DatasetContext, out: PathLike, entities: PathLike | ArrowStream, arguments: JoinArguments
) -> JoinResult:
    export_format = get_export_format(out)
    if export_format == "directory":
        raise UsageError(f"cannot write {out}: the output of a join is a .parquet, .jsonl or .csv file")
    inputs = [expand_user(entities)] if isinstance(entities, str | os.PathLike) else []
    require_safe_outputs([out], project=context.config.paths, inputs=inputs)
    require_replaceable(out, "join")
    with open_join(context, entities, arguments) as (rows, (counts, report)):
        try:
            write_export(rows, Path(out), export_format, date.min)
        except pa.ArrowNotImplementedError, pa.ArrowInvalid:
            raise UsageError(f"cannot write {out}: its format cannot hold one of the entities' columns") from None
    return JoinResult(str(out), counts, report.commit, report.verdict)


def _wrap_text(names: Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names
