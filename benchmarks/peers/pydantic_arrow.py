"""The timing gate as a pydantic user would write it: usage `pydantic_arrow.py DAY_FILE OUT.parquet`.

Strict models, the rejecting rules, conflicts within the file, Parquet out, on every core.
"""

import gc
import hashlib
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

Ms = Annotated[float, Field(ge=0, le=3_600_000)]
Gap = Annotated[float, Field(ge=-3_600_000, le=3_600_000)]
Count = Annotated[int, Field(ge=0)]
Feed = Literal[
    "noaa.metar", "noaa.taf", "noaa.windtemp", "noaa.airsigmet", "noaa.gairmet", "noaa.cwa", "noaa.pirep",
    "noaa.isigmet", "noaa.airmet", "noaa.airport", "noaa.other", "noaa.stations_table", "faa.tfr_list",
    "faa.tfr_detail", "faa.other", "other", "winds.fb_table", "ident.index",
]  # fmt: skip


class Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class Clock(Strict):
    durations: Literal["hrtime_monotonic"]
    wall: Literal["system_utc"]
    budget_clock_skew_ms: Gap
    pre_script_wall_ms: Gap | None


class Request(Strict):
    action: Literal["briefing", "flight-plan"]
    channel_hint: Literal["tool_header", "none"]
    purpose: Literal["standard", "alternate", "other"]


class Stage(Strict):
    stage: Literal[
        "idents_resolved", "endpoints_fetched", "hazards_done", "route_weather_done", "tfrs_done", "response_built"
    ]
    at_ms: Ms


class Lookup(Strict):
    source: Feed
    ttl_s: Count
    hit: bool
    at_ms: Ms


class Transfers(Strict):
    n: Count
    ok: Count
    failed: Count
    max_curl_ms: Ms


class Group(Strict):
    seq: Count
    start_ms: Ms
    n_urls: Count
    retry_allowed: bool
    retry_pass: bool
    cap_ms: Count
    budget_left_before_ms: Gap
    skipped_for_budget: bool
    end_ms: Ms | None
    dur_ms: Ms | None
    sources: dict[Feed, Transfers]


class Budget(Strict):
    budget_ms: Count
    left_at_end_ms: Gap
    out_of_time_at_end: bool
    groups_skipped: Count


class Server(Strict):
    http_status: Annotated[int, Field(ge=100, le=599)] | None
    script_end_ms: Ms
    handoff: Literal["fastcgi_finish", "flush"]
    handoff_ms: Ms | None


class Record(Strict):
    schema_: Literal["fs.telemetry.request.v0"] = Field(alias="schema")
    scope: Literal["server_request"]
    request_id: Annotated[str, Field(pattern="^[0-9a-f]{16}$")]
    event_time_utc: datetime
    record_assembled_at_utc: datetime
    truncated: bool
    clock: Clock
    request: Request
    stages: Annotated[list[Stage], Field(max_length=64)]
    cache: Annotated[list[Lookup], Field(max_length=64)]
    fetch_groups: Annotated[list[Group], Field(max_length=64)]
    budget: Budget
    server: Server

    @model_validator(mode="after")
    def consistent(self):
        end, budget = self.server.script_end_ms, self.budget
        assert self.record_assembled_at_utc >= self.event_time_utc
        assert self.server.handoff_ms is None or self.server.handoff_ms >= end
        assert not self.truncated or 64 in map(len, (self.stages, self.cache, self.fetch_groups))
        assert budget.out_of_time_at_end == (budget.left_at_end_ms <= 0) or abs(budget.left_at_end_ms) <= 0.1
        assert budget.groups_skipped == sum(group.skipped_for_budget for group in self.fetch_groups)
        for steps in (self.stages, self.cache):
            times = [step.at_ms for step in steps] + [end]
            assert times == sorted(times)
        for group in self.fetch_groups:
            assert (group.end_ms is None) == (group.dur_ms is None)
            if group.end_ms is not None:
                assert group.start_ms <= group.end_ms <= end
                assert abs(group.dur_ms - (group.end_ms - group.start_ms)) <= 0.002
            assert not (group.skipped_for_budget and group.sources)
            assert sum(feed.n for feed in group.sources.values()) <= group.n_urls
            assert all(feed.ok + feed.failed == feed.n for feed in group.sources.values())
        return self


def arrow_type(annotation):
    """Map a model's annotation to its Arrow type."""
    origin, args = getattr(annotation, "__origin__", None), getattr(annotation, "__args__", ())
    if origin is Literal:
        return pa.string()
    if origin is list:
        return pa.list_(arrow_type(args[0]))
    if origin is dict:
        return pa.map_(pa.string(), arrow_type(args[1]))
    if args:
        return arrow_type(args[0])
    if issubclass(annotation, BaseModel):
        return pa.struct([(name, arrow_type(field.annotation)) for name, field in annotation.model_fields.items()])
    plain = {float: pa.float64(), int: pa.int64(), bool: pa.bool_(), str: pa.string()}
    return plain.get(annotation) or pa.timestamp("us", "UTC")


ROW = arrow_type(Record)


def validate(lines):
    gc.disable()
    rows, digests = [], []
    for line in lines:
        try:
            rows.append(Record.model_validate_json(line).model_dump())
        except ValidationError:
            continue
        digests.append(hashlib.sha256(line).digest())
    batch = pa.RecordBatch.from_struct_array(pa.array(rows, ROW))
    return batch.append_column("digest", pa.array(digests, pa.binary(32)))


def main(source, out):
    with Path(source).open("rb") as day, ProcessPoolExecutor(os.cpu_count()) as pool:
        table = pa.Table.from_batches(pool.map(validate, iter(lambda: day.readlines(2_000_000), [])))
    ids = table.select(["request_id", "digest"]).append_column("row", pa.array(range(len(table))))
    groups = ids.group_by("request_id").aggregate([("digest", "count_distinct"), ("row", "min")])
    first = groups.filter(pc.field("digest_count_distinct") == 1)["row_min"]
    kept = table.take(first).drop_columns("digest")
    pq.write_table(kept, out, compression="zstd")
    print(len(kept))


if __name__ == "__main__":
    main(*sys.argv[1:])
