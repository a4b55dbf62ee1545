"""Compare `join` with a brute-force join, which replays the deliveries for each entity and never reads the ledger."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from itertools import product
from random import Random

import pyarrow as pa
import pytest

from readiness.common.timestamps import MICROSECOND
from readiness_tests.support.workspace import SCHEMA

START, HOUR = datetime(2026, 9, 10, tzinfo=UTC), timedelta(hours=1)
DAYS = [date(2026, 9, number) for number in range(1, 7)]
KEYS = list(product("ab", (1, 2)))
FIELDS = {"site": {"type": "string"}, "unit": {"type": "integer"}, "version": {"type": "integer"}}


@dataclass
class Delivery:
    day: date
    read_id: int
    ingested_at: datetime
    records: list[dict]
    withdrawn_at: datetime | None = None
    restored_at: datetime | None = None

    def is_in_effect(self, time):
        is_withdrawn = self.withdrawn_at and self.withdrawn_at <= time < (self.restored_at or time + HOUR)
        return self.ingested_at <= time and not is_withdrawn


def list_kept_records(deliveries, time, has_versions):
    """Return each record that was kept at `time`, after the values that order it."""
    copies_by_id = defaultdict(list)
    for delivery in sorted(deliveries, key=lambda delivery: delivery.day):
        for line, record in enumerate(delivery.records if delivery.is_in_effect(time) else ()):
            copies_by_id[record["id"]].append((record, delivery, line))
    kept_records = []
    for copies in copies_by_id.values():
        if has_versions:
            latest_version = max(record["version"] for record, _, _ in copies)
            copies = [copy for copy in copies if copy[0]["version"] == latest_version]
        record, first_delivery, line = copies[0]
        if all(other == record for other, _, _ in copies):
            available_at = min(delivery.ingested_at for _, delivery, _ in copies)
            kept_records.append(
                (datetime.fromisoformat(record["at"]), available_at, first_delivery.read_id, line, record)
            )
    return kept_records


def find_match(kept_records, entity, max_age):
    candidates = [
        (event_time, *order, record)
        for event_time, *order, record in kept_records
        if (record["site"], record["unit"]) == (entity["site"], entity["unit"])
        and timedelta(0) <= entity["time"] - event_time <= (max_age or timedelta.max)
    ]
    if not candidates:
        return None, None
    _, available_at, _, _, record = max(candidates)
    return record["n"], available_at


def ingest_random_history(workspace, random):
    """Deliver the days in any order, with repeats, reused ids, and event times before and after their arrival."""
    deliveries, all_records = [], []
    for step, day in enumerate(random.sample(DAYS, len(DAYS))):
        records = random.sample(all_records, min(3, len(all_records)))
        for index in range(15):
            site, unit = random.choice(KEYS)
            event_time = START + (4 * step + random.randint(-6, 3)) * HOUR
            record = {"id": f"r{random.randrange(45)}", "n": 100 * step + index, "at": event_time.isoformat()}
            records.append(record | {"site": site, "unit": unit, "version": random.randint(1, 3)})
        all_records += records
        workspace.set_time((START + 4 * step * HOUR).isoformat())
        workspace.write_log(str(day), *records)
        with workspace.events.writer.open_ingester() as ingester:  # Unlike `ingest`, this builds no report.
            workspace.events.writer.ingest_sources(ingester, day, day)
        with workspace.events.context.repository.read_catalog() as catalog:
            (read,) = catalog.list_reads_of_days([day])
        deliveries.append(Delivery(day, read.id, workspace.get_time(), records))
        workspace.advance_clock(hours=2)
        if step in (2, 4):
            withdrawn = random.choice([delivery for delivery in deliveries if not delivery.withdrawn_at])
            workspace.events.withdraw(withdrawn.read_id, why="wrong")
            withdrawn.withdrawn_at = workspace.get_time()
        elif step == 3:
            workspace.events.restore(withdrawn.read_id, why="right")
            withdrawn.restored_at = workspace.get_time()
    return deliveries


@pytest.mark.parametrize(("seed", "has_versions"), [(1, False), (2, True)])
def test_join_equals_brute_force_join(workspace, seed, has_versions):
    random = Random(seed)
    schema = SCHEMA | {"properties": SCHEMA["properties"] | FIELDS}
    workspace.write_contract(schema, duplicates={"latest_by": "version"} if has_versions else None)
    workspace.write_settings(end=str(DAYS[-1]))
    deliveries = ingest_random_history(workspace, random)
    # Every change is on the hour, so these are the times at and just before each.
    times = [START + hours * HOUR - offset for hours in range(-1, 28) for offset in (timedelta(0), MICROSECOND)]
    kept_records = {time: list_kept_records(deliveries, time, has_versions) for time in times}
    all_entities = [{"site": site, "unit": unit, "time": time} for site, unit in [*KEYS, ("c", 1)] for time in times]
    for entity_count, max_age in [(1000, None), (300, 2 * HOUR), (25, None)]:
        entities = random.choices(all_entities, k=entity_count)
        rows = workspace.events.join(
            pa.Table.from_pylist(entities), on=["site", "unit"], time="time", max_age=max_age, allow_failed=True
        ).read_all()
        expected = [find_match(kept_records[entity["time"]], entity, max_age) for entity in entities]
        assert rows.select(["site", "unit", "time"]).to_pylist() == entities
        assert [(row["events__n"], row["events___rd_available_at"]) for row in rows.to_pylist()] == expected
        assert len(set(expected)) > 5
