"""Generate synthetic records, of about 2.3 KB, for the `timing` contract: the telemetry of one web request each.

The order of the calls to `random` determines the output for a seed, so it must not change.
"""

import json
from collections.abc import Iterable
from datetime import datetime, timedelta
from random import Random
from typing import Any

GUARD = b"<?php exit; ?>\n"  # The first line of each log file, which stops a PHP server from serving it.
_BUDGET_MS = 15_000
_STAGES = ("idents_resolved", "endpoints_fetched", "hazards_done", "route_weather_done", "tfrs_done", "response_built")
_FEED_TTL_SECONDS = {
    "noaa.metar": 300,
    "noaa.taf": 900,
    "noaa.windtemp": 3600,
    "noaa.airsigmet": 600,
    "noaa.gairmet": 1800,
    "noaa.pirep": 300,
    "faa.tfr_list": 600,
    "faa.tfr_detail": 3600,
    "winds.fb_table": 3600,
    "ident.index": 86400,
}


def generate_record(random: Random, request_id: int, start_time: datetime) -> dict[str, Any]:
    """Return a valid record, with its keys in the order that the real producer writes them."""
    fetch_groups: list[dict[str, Any]] = []
    elapsed_ms = round(random.uniform(5, 40), 3)
    for sequence_number in range(random.randint(2, 3)):
        fetch_groups.append(_generate_fetch_group(random, sequence_number, elapsed_ms))
        elapsed_ms = round(fetch_groups[-1]["end_ms"] + random.uniform(1, 30), 3)

    def generate_sorted_offsets(count: int) -> list[float]:
        return sorted(round(random.uniform(0, elapsed_ms), 3) for _ in range(count))

    feeds = random.sample(list(_FEED_TTL_SECONDS), random.randint(5, 9))
    remaining_ms = round(_BUDGET_MS - elapsed_ms, 3)
    return {
        "schema": "fs.telemetry.request.v0",
        "scope": "server_request",
        "request_id": f"{request_id:016x}",
        "event_time_utc": format_utc_timestamp(start_time),
        "record_assembled_at_utc": format_utc_timestamp(
            start_time + timedelta(milliseconds=elapsed_ms + random.uniform(1, 9))
        ),
        "truncated": False,
        "clock": {
            "durations": "hrtime_monotonic",
            "wall": "system_utc",
            "budget_clock_skew_ms": round(random.uniform(-1, 1), 3),
            "pre_script_wall_ms": round(random.uniform(0.5, 8), 3),
        },
        "request": {
            "action": "briefing" if random.random() < 0.8 else "flight-plan",
            "channel_hint": random.choice(("tool_header", "none")),
            "purpose": random.choice(("standard", "standard", "alternate", "other")),
        },
        "stages": [
            {"stage": stage, "at_ms": offset_ms}
            for stage, offset_ms in zip(_STAGES, generate_sorted_offsets(len(_STAGES)), strict=True)
        ],
        "cache": [
            {"source": feed, "ttl_s": _FEED_TTL_SECONDS[feed], "hit": random.random() < 0.6, "at_ms": offset_ms}
            for feed, offset_ms in zip(feeds, generate_sorted_offsets(len(feeds)), strict=True)
        ],
        "fetch_groups": fetch_groups,
        "budget": {
            "budget_ms": _BUDGET_MS,
            "left_at_end_ms": remaining_ms,
            "out_of_time_at_end": remaining_ms <= 0,
            "groups_skipped": 0,
        },
        "server": {
            "http_status": 200 if random.random() < 0.98 else 502,
            "script_end_ms": elapsed_ms,
            "handoff": "fastcgi_finish",
            "handoff_ms": round(elapsed_ms + random.uniform(0.1, 2), 3),
        },
    }


def encode_compact_lines(records: Iterable[dict[str, Any]]) -> bytes:
    """Encode `records` as JSON Lines with no optional whitespace."""
    return "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records).encode()


def _generate_fetch_group(random: Random, sequence_number: int, start_ms: float) -> dict[str, Any]:
    """Return the timings of one group of concurrent requests to upstream feeds."""
    duration_ms = round(min(random.lognormvariate(5.8, 0.8), 8000), 3)
    sources = {}
    for feed in random.sample(list(_FEED_TTL_SECONDS), random.randint(1, 3)):
        request_count, failed_count = random.randint(1, 4), int(random.random() < 0.04)
        slowest_ms = round(duration_ms * random.uniform(0.4, 1), 3)
        sources[feed] = {
            "n": request_count,
            "ok": request_count - failed_count,
            "failed": failed_count,
            "max_curl_ms": slowest_ms,
        }
    return {
        "seq": sequence_number,
        "start_ms": start_ms,
        "n_urls": sum(int(source["n"]) for source in sources.values()),
        "retry_allowed": random.random() < 0.7,
        "retry_pass": False,
        "cap_ms": 8000,
        "budget_left_before_ms": round(_BUDGET_MS - start_ms, 3),
        "skipped_for_budget": False,
        "end_ms": round(start_ms + duration_ms, 3),
        "dur_ms": duration_ms,
        "sources": sources,
    }


def format_utc_timestamp(timestamp: datetime) -> str:
    """Format a UTC `timestamp` as RFC 3339 with microseconds."""
    return timestamp.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
