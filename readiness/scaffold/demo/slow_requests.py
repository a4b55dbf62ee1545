"""Generate the demo's prediction task: web requests, and two models' predictions that each will take over 2 s.

A request is logged when it ends, so one that hangs leaves predictions and no record. The models predict at 300 ms, for
the requests that are still running, from the first day of the holdout.
"""

import math
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from random import Random
from statistics import NormalDist
from typing import Any

from readiness.common.output_files import write_text
from readiness.common.timestamps import list_days
from readiness.profiles.timing.generator import encode_compact_lines, format_utc_timestamp
from readiness.scaffold.demo.arrivals import SEED, START_DAY, Arrival

DATASET_NAMES = ("requests", "slow-predictions")
_HOLDOUT_DAY, _LAST_DAY = date(2026, 9, 3), date(2026, 9, 9)
_FIRST_REQUEST_TIME = time(6, tzinfo=UTC)  # By then, the previous day has been ingested.
_REQUESTS_PER_DAY = 150
_DECISION_MS, _SLOW_MS, _HANG_MS = 300, 2000, 12_000
_LOG_DURATION_DEVIATION = 0.7
# It continues the demo's `datasets`.
SETTINGS_YAML = f"""\
  requests:
    contract: contracts/requests
    files: logs/requests/{{day}}.jsonl
    start: {START_DAY}
    end: {_LAST_DAY}
    provenance: synthetic
  slow-predictions:
    contract: contracts/slow-predictions
    files: logs/slow-predictions/{{day}}.jsonl
    start: {_HOLDOUT_DAY}
    end: {_LAST_DAY}
    provenance: synthetic
tasks:
  slow-request:
    dataset: requests
    decision_time: {{offset: {_DECISION_MS}ms}}
    duration: {{path: duration_ms, unit: ms, longer_than: {_SLOW_MS // 1000}s}}
    holdout_from: {_HOLDOUT_DAY}T{_FIRST_REQUEST_TIME:%H:%M:%S}Z
    minimum: {{running: 200, positives: 100, negatives: 100}}
    predictions: {{dataset: slow-predictions, record_id: request_id, model: model, probability: p_slow}}
"""


def write_contracts(directory: Path) -> None:
    """Copy the contents only, since an installed package may be read-only."""
    for path in Path(__file__).with_name("contracts").glob("*/*.yaml"):
        write_text(directory / path.parent.name / path.name, path.read_text())


def generate_arrivals() -> Iterator[Arrival]:
    """Yield each day's predictions and then its requests, so that the ledger reads the outcomes later."""
    random = Random(SEED + 2)
    for day in list_days(START_DAY, _LAST_DAY):
        requests, predictions = _generate_day(random, day)
        day_end = datetime.combine(day + timedelta(days=1), time.min, UTC)
        for name, records, delay_minutes in (("slow-predictions", predictions, 20), ("requests", requests, 25)):
            if records:
                file_contents = {f"logs/{name}/{day}.jsonl": encode_compact_lines(records)}
                yield Arrival(day_end + timedelta(minutes=delay_minutes), name, day, file_contents)


def _generate_day(random: Random, day: date) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Return the requests that ended, and the predictions."""
    requests, predictions = [], []
    for offset_seconds in sorted(random.uniform(0, 16 * 3600) for _ in range(_REQUESTS_PER_DAY)):
        request_id = f"{random.getrandbits(64):016x}"
        started_at = datetime.combine(day, _FIRST_REQUEST_TIME) + timedelta(seconds=offset_seconds)
        action, queue_depth = random.choice(("briefing", "flight-plan")), int(random.expovariate(1 / 4))
        log_median = (6.6 if action == "briefing" else 5.8) + 0.17 * min(queue_depth, 12)
        duration_ms = round(random.lognormvariate(log_median, _LOG_DURATION_DEVIATION), 3)
        if duration_ms < _HANG_MS:
            features = {"started_at": format_utc_timestamp(started_at), "action": action, "queue_depth": queue_depth}
            requests.append({"request_id": request_id, **features, "duration_ms": duration_ms})
        if day >= _HOLDOUT_DAY and duration_ms > _DECISION_MS:
            predicted_at = format_utc_timestamp(started_at + timedelta(milliseconds=_DECISION_MS))
            # The first model knows the true distribution. The second ignores the action, and overrates the queue.
            for model, estimate in (("action-and-queue", log_median), ("queue-only", 6.1 + 0.25 * queue_depth)):
                prediction = {"model": model, "predicted_at": predicted_at, "p_slow": _get_slow_probability(estimate)}
                predictions.append({"request_id": request_id, **prediction})
    return requests, predictions


def _get_slow_probability(log_median: float) -> float:
    """Return the probability that a log-normal duration is slow, given that it has passed the decision time."""
    log_duration = NormalDist(log_median, _LOG_DURATION_DEVIATION)
    slow_share, running_share = (1 - log_duration.cdf(math.log(limit)) for limit in (_SLOW_MS, _DECISION_MS))
    return round(min(slow_share / running_share, 0.99), 4)
