"""The pydantic models of `tasks` in `readiness.yaml`.

A *task* defines a prediction problem over datasets. An *example* is one record of its dataset, the *decision time* is
when the example's prediction is due, and the *holdout* is the examples whose decision time is from `holdout_from` on.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, NonNegativeInt, model_validator

from readiness.common import timestamps
from readiness.common.documents import DocumentPath, StrictModel

DurationUnit = Literal["us", "ms", "s", "min", "h", "d"]
MICROS_BY_UNIT = {"us": 1, "ms": 10**3, "s": 10**6, "min": 60 * 10**6, "h": 3600 * 10**6, "d": 86_400 * 10**6}
_DEFAULT_MINIMUM = {"positives": 100, "negatives": 100}


def _parse_duration(value: object) -> timedelta:
    """Also accept milliseconds, which `retain` and the other dataset settings must not."""
    if match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?ms", str(value)):
        return timedelta(milliseconds=float(match[1]))
    try:
        return timestamps.parse_duration(value)
    except ValueError:
        raise ValueError("expected a duration with its unit, such as 300ms, 2s, 30min, 2h or 7d") from None


def _parse_day_or_time(value: object) -> date | datetime:
    with suppress(ValueError):
        return date.fromisoformat(str(value))
    with suppress(timestamps.TimestampError):
        return timestamps.to_datetime(timestamps.parse_timestamp(str(value)))
    raise ValueError("expected a date like 2026-09-15, or a time with its offset like 2026-09-15T12:00:00Z")


def _wrap_in_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _parse_join_keys(value: object) -> object:
    """Expand `PATH`, `EXAMPLE_PATH=PATH` or a list of those to a mapping."""
    items = _wrap_in_list(value)
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        return value
    return {item.partition("=")[0].strip(): item.split("=", 1)[-1].strip() for item in items}


_Duration = Annotated[timedelta, BeforeValidator(_parse_duration, json_schema_input_type=str | Literal[0])]
_Paths = Annotated[list[str], BeforeValidator(_wrap_in_list, json_schema_input_type=str | list[str])]
_JoinKeys = Annotated[
    dict[str, str],
    Field(
        min_length=1,
        description="The paths that must be equal: one that both datasets have, a list of those, or a mapping from "
        "the example's paths to those of `dataset`.",
    ),
    BeforeValidator(_parse_join_keys, json_schema_input_type=str | list[str] | dict[str, str]),
]


def _require_one_key(settings: StrictModel, *keys: str) -> None:
    if sum(getattr(settings, key) is not None for key in keys) != 1:
        names = [f"`{key}`" for key in keys]
        raise ValueError(f"give exactly one of {', '.join(names[:-1])} and {names[-1]}")


class DecisionTimeSettings(StrictModel):
    offset: _Duration | None = Field(default=None, description="How long after the event time the decision is.")
    path: str | None = Field(default=None, description="The field that holds the decision time.")
    tolerance: _Duration = Field(
        default=timedelta(0), description="How long after the decision time a prediction may be made."
    )

    @model_validator(mode="after")
    def _reject_two_times(self) -> Self:
        if self.offset is not None and self.path is not None:
            raise ValueError("give either `offset` or `path`")
        return self


class DurationSettings(StrictModel):
    path: str = Field(description="The field that holds the duration, measured from the event time.")
    unit: DurationUnit = Field(description="The unit of that field.")
    longer_than: _Duration = Field(description="An example is positive if its duration exceeds this.")
    ended: str | None = Field(
        default=None, description="SQL that is false for a record that was still running at its duration."
    )


class LabelSettings(StrictModel):
    value: str = Field(description="SQL over the record that gives a boolean or a number.")
    time: str | None = Field(
        default=None, description="The field that holds the time of the outcome. By default the event time."
    )


class LabelEventSettings(StrictModel):
    dataset: str = Field(description="The dataset whose records make an example positive.")
    on: _JoinKeys
    within: _Duration = Field(description="The length of the window, which starts at the decision time.")

    @model_validator(mode="after")
    def _require_window(self) -> Self:
        if not self.within:
            raise ValueError("`within` must be more than 0")
        return self


class FeatureJoinSettings(StrictModel):
    dataset: str = Field(description="The dataset to join, as it was known at each decision time.")
    on: _JoinKeys
    columns: _Paths | None = Field(default=None, description="The paths to add. By default every top-level field.")
    max_age: _Duration | None = Field(
        default=None, description="The maximum time from a record's event time to the decision time."
    )


class MinimumSettings(StrictModel):
    examples: NonNegativeInt = 0
    running: NonNegativeInt = 0
    positives: NonNegativeInt = 0
    negatives: NonNegativeInt = 0


class PredictionSettings(StrictModel):
    dataset: str = Field(description="The dataset of predictions. Its event time is when each was made.")
    record_id: _Paths = Field(min_length=1, description="The path, or the paths, of the example's id.")
    model: str | None = Field(default=None, description="The path of the model's name.")
    probability: str | None = Field(default=None, description="The path of the probability of a positive outcome.")
    value: str | None = Field(default=None, description="The path of the predicted number.")
    quantile: str | None = Field(default=None, description="The path of the quantile level of `value`.")
    by: _Paths = Field(default=[], description="The paths whose values are scored separately.")

    @model_validator(mode="after")
    def _validate_forecast_type(self) -> Self:
        _require_one_key(self, "probability", "value")
        if self.quantile is not None and self.value is None:
            raise ValueError("`quantile` goes with `value`, not with `probability`")
        return self


class TaskSettings(StrictModel):
    dataset: str = Field(description="The dataset that has one record for each example.")
    decision_time: DecisionTimeSettings | None = Field(
        default=None, description="When the prediction is due. By default at the event time."
    )
    duration: DurationSettings | None = Field(default=None, description="The outcome is whether a duration is long.")
    label: LabelSettings | None = Field(default=None, description="The outcome is computed from the record.")
    label_event: LabelEventSettings | None = Field(
        default=None, description="The outcome is whether a matching record follows the decision."
    )
    features: list[FeatureJoinSettings] = Field(default=[], description="Point-in-time joins at the decision time.")
    holdout_from: Annotated[datetime | date | None, BeforeValidator(_parse_day_or_time, json_schema_input_type=str)] = (
        Field(default=None, description="The day or time from which decisions are the holdout. By default all are.")
    )
    group: str | None = Field(
        default=None, description="A path whose values must not be in both the training data and the holdout."
    )
    minimum: MinimumSettings | None = Field(
        default=None,
        description="The counts that the holdout needs. By default 100 positives and 100 negatives, if the outcome "
        "is a boolean.",
    )
    predictions: PredictionSettings | None = Field(default=None, description="The logged predictions to score.")

    @model_validator(mode="after")
    def _validate_outcome(self) -> Self:
        _require_one_key(self, "duration", "label", "label_event")
        if self.duration and self.decision_offset >= self.duration.longer_than:
            raise ValueError(
                "`duration.longer_than` must exceed `decision_time.offset`, or the outcome is known at the decision"
            )
        if len({join.dataset for join in self.features}) < len(self.features):
            raise ValueError("`features` has a dataset twice, so the names of its columns would collide")
        return self

    @property
    def decision_offset(self) -> timedelta:
        return (self.decision_time and self.decision_time.offset) or timedelta(0)

    @property
    def definition(self) -> dict[str, Any]:
        """The JSON that the audit log stores. It does not depend on how the YAML spells a value."""
        return self.model_dump(mode="json", exclude_defaults=True)

    @property
    def dataset_names(self) -> list[str]:
        """The distinct datasets that the task reads, starting with that of the examples."""
        return list(dict.fromkeys(name for _, name in self.iterate_dataset_references()))

    def iterate_dataset_references(self) -> Iterator[tuple[DocumentPath, str]]:
        """Yield the location in the task and the value of each `dataset` key."""
        yield ["dataset"], self.dataset
        if self.label_event:
            yield ["label_event", "dataset"], self.label_event.dataset
        for index, join in enumerate(self.features):
            yield ["features", index, "dataset"], join.dataset
        if self.predictions:
            yield ["predictions", "dataset"], self.predictions.dataset

    def get_holdout_start(self, zone: ZoneInfo) -> int | None:
        """Return `holdout_from` in microseconds since 1970. A day starts at midnight in `zone`."""
        start = self.holdout_from
        if start is None:
            return None
        return timestamps.to_micros(
            start if isinstance(start, datetime) else datetime.combine(start, datetime.min.time(), zone)
        )

    def get_minimum_counts(self, *, is_binary: bool) -> dict[str, int]:
        """Return the nonzero minimums, by the name of the holdout's count."""
        if self.minimum is None:
            return dict(_DEFAULT_MINIMUM) if is_binary else {}
        return self.minimum.model_dump(exclude_defaults=True)
