"""The geometry of the HTML report's bar charts.

The *volume chart* has a column for each day, and plots its kept (valid) and excluded records separately. A `quiet` day
was read and had no records, whereas the count of a missing or unread day is unknown. The *timeline chart* counts
records in time buckets. `make_timeline` takes (count by event time, late count, count by ingestion time) for each
bucket.
"""

import pytest

from readiness.reporting.charts import build_timeline_chart, build_volume_chart
from readiness_tests.reporting.builders import (
    DAY_STATUSES,
    format_hour,
    make_backlog_timeline,
    make_day,
    make_day_per_status,
    make_timeline,
)


def test_volume_chart_draws_zero_only_for_quiet_day():
    chart = build_volume_chart(make_day_per_status())
    statuses_with_data = [
        status for status, column in zip(DAY_STATUSES, chart.columns, strict=True) if column.values is not None
    ]
    assert statuses_with_data == ["read", "quiet"]


def test_volume_chart_keeps_one_excluded_record_visible_among_millions():
    chart = build_volume_chart([make_day(0, kept=5_000_000, excluded=1), make_day(1, excluded=900_000)])
    assert [bar.height >= 1 for bar in chart.plots[1].bars] == [True, True]


def test_timeline_chart_uses_one_scale_for_event_and_ingestion_time():
    (plot,) = build_timeline_chart(make_backlog_timeline()).plots
    max_heights = {
        series: max(bar.height for bar in plot.bars if bar.css_class == series) for series in ("event", "ingestion")
    }
    # The largest buckets have 58,000 records by event time and 71,000 by ingestion time.
    assert max_heights["event"] / max_heights["ingestion"] == pytest.approx(58 / 71, abs=0.01)


def test_timeline_chart_fills_empty_buckets_across_daylight_saving_transition():
    starts = ["2026-03-07T00:00:00-07:00", "2026-03-10T00:00:00-06:00"]
    chart = build_timeline_chart(make_timeline(dict.fromkeys(starts, (1, 0, 1)), "day"))
    assert [bool(column.values) for column in chart.columns] == [True, False, False, True]


def test_timeline_chart_breaks_axis_at_outlier_timestamps():
    starts = ["1970-01-01T00:00:00Z", *map(format_hour, range(24)), "9999-12-31T23:00:00Z"]
    chart = build_timeline_chart(make_timeline(dict.fromkeys(starts, (1, 0, 1))))
    assert (chart.buckets_per_column, len(chart.columns)) == (1, 28)
    assert "omitted" in chart.columns[1].tooltip


def test_timeline_chart_preserves_record_count_when_merging_buckets():
    hours = range(0, 8760, 7)
    chart = build_timeline_chart(make_timeline({format_hour(hour): (3, 1, 2) for hour in hours}))
    assert chart.buckets_per_column == 24
    assert sum(column.values["event"] for column in chart.columns) == 3 * len(hours)
