"""The timing gate as a DuckDB user would write it: usage `duckdb_sql.py DAY_FILE OUT.parquet`.

It does less than the product: DuckDB coerces "310.0" and "false", and ignores unlisted fields.
"""

import sys

import duckdb

FEEDS = [
    "noaa.metar", "noaa.taf", "noaa.windtemp", "noaa.airsigmet", "noaa.gairmet", "noaa.cwa", "noaa.pirep",
    "noaa.isigmet", "noaa.airmet", "noaa.airport", "noaa.other", "noaa.stations_table", "faa.tfr_list",
    "faa.tfr_detail", "faa.other", "other", "winds.fb_table", "ident.index",
]  # fmt: skip
STAGES = ["idents_resolved", "endpoints_fetched", "hazards_done", "route_weather_done", "tfrs_done", "response_built"]
COLUMNS = {
    "schema": "varchar", "scope": "varchar", "request_id": "varchar", "event_time_utc": "timestamp",
    "record_assembled_at_utc": "timestamp", "truncated": "boolean",
    "clock": "struct(durations varchar, wall varchar, budget_clock_skew_ms double, pre_script_wall_ms double)",
    "request": "struct(action varchar, channel_hint varchar, purpose varchar)",
    "stages": "struct(stage varchar, at_ms double)[]",
    "cache": "struct(source varchar, ttl_s bigint, hit boolean, at_ms double)[]",
    "fetch_groups": "struct(seq bigint, start_ms double, n_urls bigint, retry_allowed boolean, retry_pass boolean,"
    " cap_ms bigint, budget_left_before_ms double, skipped_for_budget boolean, end_ms double, dur_ms double,"
    " sources map(varchar, struct(n bigint, ok bigint, failed bigint, max_curl_ms double)))[]",
    "budget": "struct(budget_ms bigint, left_at_end_ms double, out_of_time_at_end boolean, groups_skipped bigint)",
    "server": "struct(http_status bigint, script_end_ms double, handoff varchar, handoff_ms double)",
}  # fmt: skip


def check_items(items, check):
    return f"len([1 for e in {items} if not ({check})]) = 0"


RULES = [
    "schema = 'fs.telemetry.request.v0' and scope = 'server_request'",
    "regexp_full_match(request_id, '[0-9a-f]{16}')",
    "clock.durations = 'hrtime_monotonic' and clock.wall = 'system_utc'",
    "request.action in ('briefing', 'flight-plan') and request.channel_hint in ('tool_header', 'none')",
    "request.purpose in ('standard', 'alternate', 'other') and server.handoff in ('fastcgi_finish', 'flush')",
    "greatest(len(stages), len(cache), len(fetch_groups)) <= 64",
    "not truncated or greatest(len(stages), len(cache), len(fetch_groups)) = 64",
    "record_assembled_at_utc >= event_time_utc",
    "coalesce(server.handoff_ms >= server.script_end_ms, true) and server.script_end_ms between 0 and 3600000",
    "coalesce(server.http_status between 100 and 599, true)",
    "budget.out_of_time_at_end = (budget.left_at_end_ms <= 0) or abs(budget.left_at_end_ms) <= 0.1",
    "budget.groups_skipped = len([1 for g in fetch_groups if g.skipped_for_budget])",
    "[s.at_ms for s in stages] = list_sort([s.at_ms for s in stages])",
    "[c.at_ms for c in cache] = list_sort([c.at_ms for c in cache])",
    check_items("stages", f"e.stage in {tuple(STAGES)} and e.at_ms between 0 and server.script_end_ms"),
    check_items("cache", f"e.source in {tuple(FEEDS)} and e.ttl_s >= 0 and e.at_ms between 0 and server.script_end_ms"),
    check_items("fetch_groups", "e.start_ms >= 0 and e.end_ms between e.start_ms and server.script_end_ms"
         " and abs(e.dur_ms - (e.end_ms - e.start_ms)) <= 0.002 and (e.end_ms is null) = (e.dur_ms is null)"
         " and (not e.skipped_for_budget or cardinality(e.sources) = 0)"
         " and list_sum([s.n for s in map_values(e.sources)]) <= e.n_urls"
         f" and list_has_all({FEEDS}, map_keys(e.sources))"
         " and len([1 for s in map_values(e.sources) if s.ok + s.failed <> s.n or s.max_curl_ms < 0]) = 0"),
]  # fmt: skip

source, out = sys.argv[1:]
duckdb.sql(f"""
    create table parsed as
    select *, hash(*columns(*)) as digest
    from read_json('{source}', format = 'newline_delimited', ignore_errors = true, columns = {COLUMNS})
    where request_id is not null
""")
print(duckdb.execute(f"""
    copy (
        select * exclude digest from parsed
        where rowid in (select min(rowid) from parsed group by request_id having min(digest) = max(digest))
          and {" and ".join(f"({rule})" for rule in RULES)}
    ) to '{out}' (compression zstd)
""").fetchone()[0])  # fmt: skip
