"""The geometry of the HTML report's bar charts.

All coordinates are percentages, so that a chart fits any screen without scaling its text.
*Kept* records are valid and deduplicated; *excluded* ones are invalid or conflict with another of the same id.
A record is *late* if it was ingested in a later time bucket (hour or day) than its event time.
"""

from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from heapq import nlargest
from itertools import groupby, pairwise
from math import ceil
from typing import NamedTuple

from readiness.common.text import format_count
from readiness.model.report import DayReport, Timeline, TimelineBucket
from readiness.reporting import calendar

_MAX_COLUMNS = 370  # Above this, adjacent time buckets are merged.
_MAX_PAIRED_COLUMNS = 62  # Above this, two bars in one column are too thin to distinguish.
_MAX_AXIS_BREAKS = 4
_MIN_AXIS_BREAK_BUCKETS = 48  # Only a longer gap can become an axis break.
_MAX_TICKS = 9
_MAX_SHORT_LABEL_LENGTH = 6  # A narrow screen has room for three such labels, or two longer ones.
_MAX_SHARED_SCALE_RATIO = 4  # If the maxima of two series differ by more, the smaller would be flat on one scale.
_MIN_BAR_HEIGHT = 1.5  # Keeps one record among millions visible.
_MAX_BAR_WIDTH = 6
_COLUMN_FILL_RATIO = 0.76  # The share of a column's width that its bars occupy, if there is room for a margin.
_BUCKET_DURATIONS = {"hour": timedelta(hours=1), "day": timedelta(days=1)}


class Bar(NamedTuple):
    css_class: str
    x: float
    width: float
    height: float


class ChartColumn(NamedTuple):
    """One position on the time axis."""

    label: str
    tooltip: str
    values: Mapping[str, float] | None  # By series name. None means no data, which is drawn differently from zero.
    unknown_series: Collection[str] = ()  # The series that have no data, although others do.


class Plot(NamedTuple):
    title: str
    y_max: float
    bars: list[Bar]


class AxisTick(NamedTuple):
    x: float
    label: str


class Chart(NamedTuple):
    """Vertically stacked plots that share a time axis."""

    columns: list[ChartColumn]
    plots: list[Plot]
    buckets_per_column: int = 1

    @property
    def has_missing_data(self) -> bool:
        return any(column.values is None for column in self.columns)

    @property
    def has_unknown_series(self) -> bool:
        return any(column.unknown_series for column in self.columns)

    @property
    def has_shared_scale(self) -> bool:
        return len({plot.y_max for plot in self.plots}) == 1

    @property
    def ticks(self) -> list[AxisTick]:
        """Evenly spaced labels, each at the center of its column."""
        column_count = len(self.columns)
        step = ceil(column_count / _MAX_TICKS)
        return self._make_ticks(range(step // 2, column_count - step // 2, step))

    @property
    def narrow_ticks(self) -> list[AxisTick]:
        """The labels for a narrow screen, which are far enough from each other and from the edges."""
        count = 3 if all(len(column.label) <= _MAX_SHORT_LABEL_LENGTH for column in self.columns) else 2
        return self._make_ticks(sorted({int((index + 0.5) * len(self.columns) / count) for index in range(count)}))

    def _make_ticks(self, indexes: Sequence[int]) -> list[AxisTick]:
        return [
            AxisTick(round((index + 0.5) * 100 / len(self.columns), 2), self.columns[index].label) for index in indexes
        ]


class _OffsetBucket(NamedTuple):
    offset: int  # The number of hours or days since the timeline's first bucket.
    bucket: TimelineBucket


def build_volume_chart(days: Sequence[DayReport]) -> Chart:
    """Plot kept and excluded records by day, on separate scales because excluded records are usually far fewer."""
    columns = []
    for day in days:
        values = {"kept": day.counts.kept, "excluded": day.counts.excluded} if calendar.has_known_count(day) else None
        columns.append(ChartColumn(f"{day.day.day} {day.day:%b}", calendar.describe_day(day), values))
    plots = [
        build_plot(series.title(), columns, [[series]], _compute_y_max(columns, [series]))
        for series in ("kept", "excluded")
    ]
    return Chart(columns, plots)


def build_timeline_chart(timeline: Timeline) -> Chart:
    """Plot kept records by event time and by ingestion time. `timeline` must have a bucket."""
    segments = _split_at_long_gaps(timeline)
    bucket_count = sum(segment[-1].offset - segment[0].offset + 1 for segment in segments)
    buckets_per_column = ceil(bucket_count / _MAX_COLUMNS)
    unknown_days = set(timeline.unknown_days)
    columns = _build_columns(segments[0], buckets_per_column, timeline.by, unknown_days)
    for previous_segment, segment in pairwise(segments):
        gap = format_count(segment[0].offset - previous_segment[-1].offset - 1, timeline.by)
        columns.append(ChartColumn("", f"{gap} without records, omitted", None))
        columns += _build_columns(segment, buckets_per_column, timeline.by, unknown_days)
    event_max, ingestion_max = (_compute_y_max(columns, [series]) for series in ("event", "ingestion"))
    if max(event_max, ingestion_max) <= _MAX_SHARED_SCALE_RATIO * min(event_max, ingestion_max):
        event_max = ingestion_max = max(event_max, ingestion_max)
    event_series, ingestion_series = ["event", "late"], ["ingestion"]
    if len(columns) <= _MAX_PAIRED_COLUMNS and event_max == ingestion_max:
        plots = [build_plot("Kept records", columns, [event_series, ingestion_series], event_max)]
    else:
        plots = [
            build_plot("By event time", columns, [event_series], event_max),
            build_plot("By ingestion time", columns, [ingestion_series], ingestion_max),
        ]
    return Chart(columns, plots, buckets_per_column)


def _split_at_long_gaps(timeline: Timeline) -> list[list[_OffsetBucket]]:
    """Split the buckets at the longest gaps, so that an outlier dated 1970 does not compress the time axis."""
    starts = [datetime.fromisoformat(bucket.start) for bucket in timeline.buckets]
    starts = [start if start.tzinfo else start.replace(tzinfo=UTC) for start in starts]
    # Rounded, because a day with a daylight saving transition has 23 or 25 hours.
    offsets = [round((start - starts[0]) / _BUCKET_DURATIONS[timeline.by]) for start in starts]
    gaps = ((offset - previous, index) for index, (previous, offset) in enumerate(pairwise(offsets), 1))
    gap_threshold = max(_MIN_AXIS_BREAK_BUCKETS, len(offsets))
    break_indexes = sorted(index for gap, index in nlargest(_MAX_AXIS_BREAKS, gaps) if gap > gap_threshold)
    buckets = [_OffsetBucket(offset, bucket) for offset, bucket in zip(offsets, timeline.buckets, strict=True)]
    return [buckets[start:end] for start, end in pairwise([0, *break_indexes, len(buckets)])]


def _build_columns(
    segment: list[_OffsetBucket], buckets_per_column: int, bucket_unit: str, unknown_days: set[date]
) -> list[ChartColumn]:
    """Build one column for every `buckets_per_column` buckets, including the empty ones that a timeline omits."""
    first_offset = segment[0].offset
    column_duration = _BUCKET_DURATIONS[bucket_unit] * buckets_per_column
    columns: list[ChartColumn] = []
    for column_index, group in groupby(segment, lambda item: (item.offset - first_offset) // buckets_per_column):
        buckets = [item.bucket for item in group]
        start = datetime.fromisoformat(buckets[0].start)
        for empty_index in range(len(columns), column_index):
            # The middle of a bucket is on its day even across a daylight saving transition.
            empty_time = start - (column_index - empty_index) * column_duration + _BUCKET_DURATIONS[bucket_unit] / 2
            label, is_unknown = _format_axis_label(empty_time, bucket_unit), empty_time.date() in unknown_days
            tooltip = f"{label}: {'unknown' if is_unknown else 'no records'}"
            columns.append(ChartColumn(label, tooltip, {}, ["event"] if is_unknown else []))
        event_count = sum(bucket.by_event_time for bucket in buckets)
        late_count = sum(bucket.late for bucket in buckets)
        ingestion_count = sum(bucket.by_ingestion_time for bucket in buckets)
        is_unknown = not event_count and start.date() in unknown_days
        period = buckets[0].start if len(buckets) == 1 else f"{buckets[0].start} to {buckets[-1].start}"
        event_text = "unknown by event time" if is_unknown else f"{event_count:,} by event time ({late_count:,} late)"
        tooltip = f"{period}: {event_text}, {ingestion_count:,} by ingestion time"
        values = {"event": event_count, "late": late_count, "ingestion": ingestion_count}
        columns.append(
            ChartColumn(_format_axis_label(start, bucket_unit), tooltip, values, ["event"] if is_unknown else [])
        )
    return columns


def _format_axis_label(start: datetime, bucket_unit: str) -> str:
    return f"{start.day} {start:%b %H}:00" if bucket_unit == "hour" else f"{start.day} {start:%b %Y}"


def _compute_y_max(columns: list[ChartColumn], series_names: list[str]) -> int:
    """Return a round upper bound of the values. It is even, so that the middle gridline is an integer."""
    values = (column.values.get(series, 0) for column in columns if column.values for series in series_names)
    max_value = ceil(max(values, default=0))
    step: int = max(2, 10 ** len(str(max_value)) // 50)
    return ceil(max_value / step) * step


def build_plot(title: str, columns: list[ChartColumn], series_groups: list[list[str]], y_max: float) -> Plot:
    """Build the bars. In a column, the `series_groups` are side by side, and the series of one group overlap."""
    column_width = 100 / len(columns)
    fill_ratio = _COLUMN_FILL_RATIO if len(columns) <= _MAX_PAIRED_COLUMNS else 1
    bar_width = min(column_width * fill_ratio / len(series_groups), _MAX_BAR_WIDTH)
    margin = (column_width - bar_width * len(series_groups)) / 2
    bars = []
    for column_index, column in enumerate(columns):
        column_x = column_index * column_width
        if column.values is None or any(series_names[0] in column.unknown_series for series_names in series_groups):
            bars.append(Bar("no-data", round(column_x, 3), round(column_width, 3), 100))
        for group_index, series_names in enumerate(series_groups):
            x = round(column_x + margin + group_index * bar_width, 3)
            bars += [
                Bar(series, x, round(bar_width, 3), round(max(value * 100 / y_max, _MIN_BAR_HEIGHT), 1))
                for series in series_names
                if column.values and (value := column.values.get(series))
            ]
    return Plot(title, y_max, bars)
