"""Detect a new, vanished or far more frequent value of one field, and a field that has turned constant."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from readiness.checks.anomalies.baseline import (
    MIN_SAMPLE_SIZE,
    Comparison,
    Series,
    format_share,
    format_usual,
    get_effect_size,
)
from readiness.common.text import format_count
from readiness.model.anomalies import Anomaly
from readiness.model.day_statistics import MIN_FREQUENT_SHARE, FieldStatistics

_MIN_NEW_SHARE, _MIN_NEW_COUNT = 0.01, 5
# A field with more values, such as a device id, gains one from time to time.
_MAX_ENUMERATION_SIZE, _MIN_NEW_MEMBER_SHARE = 20, 0.05
_NOVELTY_MARGIN = 4  # A new value must be this many times as frequent as the new values of the baseline's days.
_MIN_CANDIDATE_EFFECT = 0.4
_MIN_CALENDAR_MATCH_SHARE = 0.8
_DATE_PART_FORMATS = ("%Y", "%y", "%G", "%m", "%d", "%j", "%V", "%U", "%W", "%Y%m", "%G%V", "%b", "%B")


@dataclass(frozen=True)
class CategoryComparison:
    """One field, which has at least `MIN_SAMPLE_SIZE` values on the current day."""

    comparison: Comparison
    path: str
    noun: str  # What the field's values are counted in, such as `record`.

    def find_anomaly(self) -> Anomaly | None:
        """Return the most telling one, since one value's gain is the others' loss."""
        if not self._earlier_fields:
            return None
        finders = (self._find_constant, self._find_new_values, self._find_vanished_values, self._find_changed_shares)
        return next((anomaly for find in finders for anomaly in find()), None)

    def is_date_part(self) -> bool:
        """Return True if the field's commonest value follows the calendar, as a month or a week number does."""
        fields = self._earlier_fields | {self.comparison.current.day: self._field}
        tokens = {day: _split_tokens(_list_by_frequency(field)[:1]) for day, field in fields.items()}
        matches = {day: [part in tokens[day] for part in _list_date_parts(day)] for day in tokens}
        return any(
            part_matches[-1] and sum(part_matches) >= _MIN_CALENDAR_MATCH_SHARE * len(part_matches)
            for part_matches in zip(*matches.values(), strict=True)
        )

    def _find_constant(self) -> Iterator[Anomaly]:
        if len(self._field.category_counts) != 1 or not self._field.has_all_categories:
            return
        top_shares = self.comparison.get_series(lambda day: self._top_shares.get(day.day))
        if top_shares and top_shares.map_values(lambda share: 1 - share).has_vanished(self._sample_size):
            (value,) = self._field.category_counts
            yield self._make_anomaly("constant", value, top_shares.usual_range, "the same value")

    def _find_new_values(self) -> Iterator[Anomaly]:
        fields = self._earlier_fields.values()
        if not all(field.has_all_categories for field in fields):
            return
        known_values = set().union(*(field.category_counts for field in fields))
        if not (values := [value for value in _list_by_frequency(self._field) if value not in known_values]):
            return
        is_open_set = len(self._field.category_counts) > _MAX_ENUMERATION_SIZE
        min_share = max(_MIN_NEW_MEMBER_SHARE if is_open_set else _MIN_NEW_SHARE, _MIN_NEW_COUNT / self._sample_size)
        if (
            share := _get_share(self._field, values[0])
        ) >= min_share and share > _NOVELTY_MARGIN * self._usual_new_share:
            total_share = sum(self._field.category_counts[value] for value in values) / self._field.value_count
            subject = f"{len(values)} new values" if values[1:] else "a new value"
            yield self._make_anomaly("new_category", values[0], (0, 0), subject, share=total_share)

    def _find_vanished_values(self) -> Iterator[Anomaly]:
        if not self._field.has_all_categories:
            return
        # A value that came every day is on at least one of these, whichever day lacked it.
        fields = list(self._earlier_fields.values())[:2]
        for value in dict.fromkeys(value for field in fields for value in _list_by_frequency(field)):
            series = None if value in self._field.category_counts else self._get_shares(value)
            if series and series.has_vanished(self._sample_size):
                low, high = (max(bound, series.get_regular_minimum()) for bound in series.usual_range)
                yield self._make_anomaly("vanished_category", value, (low, high), "a usual value")

    def _find_changed_shares(self) -> Iterator[Anomaly]:
        """The previous day counts as usual, so that a gradual change, such as a rollout, raises nothing."""
        previous = next(reversed(self._earlier_fields.values()))
        for value in dict.fromkeys([*_list_by_frequency(self._field), *_list_by_frequency(previous)]):
            is_increase = _get_share(self._field, value) > _get_share(previous, value)
            share = _get_share(self._field, value, is_upper_bound=not is_increase)
            previous_share = _get_share(previous, value, is_upper_bound=is_increase)
            if (share > previous_share) != is_increase or get_effect_size(
                share, previous_share
            ) < _MIN_CANDIDATE_EFFECT:
                continue
            series = self._get_shares(value, is_upper_bound=is_increase)
            also_usual = [previous_share, self._usual_new_share] if is_increase else [previous_share]
            if series and series.is_unusual_share(share, self._sample_size, also_usual):
                yield self._make_anomaly(
                    "category_share", value, (self._get_shares(value) or series).usual_range, "one value"
                )

    @cached_property
    def _field(self) -> FieldStatistics:
        return self.comparison.current.rows.fields[self.path]

    @cached_property
    def _earlier_fields(self) -> dict[date, FieldStatistics]:
        fields = {day.day: day.rows.fields.get(self.path) for day in self.comparison.baseline}
        return {day: field for day, field in fields.items() if field and field.value_count >= MIN_SAMPLE_SIZE}

    @property
    def _sample_size(self) -> int:
        """The items of one record's list are not independent."""
        return min(self._field.value_count, self.comparison.current.record_count)

    @cached_property
    def _top_shares(self) -> dict[date, float]:
        return {
            day: max(field.category_counts.values(), default=0) / field.value_count
            for day, field in self._earlier_fields.items()
        }

    @cached_property
    def _usual_new_share(self) -> float:
        """How frequent a value gets on its first day. It is high for a batch id, and 0 for an enumeration."""
        first_field, *fields = self._earlier_fields.values()
        known_values, shares = set(first_field.category_counts), [0.0]
        for field in fields:
            new_values = field.category_counts.keys() - known_values
            shares.append(max((_get_share(field, value) for value in new_values), default=0))
            known_values |= new_values
        return sorted(shares)[-2 if len(shares) >= 14 else -1]  # One of them may have been an incident.

    def _get_shares(self, value: str, *, is_upper_bound: bool = False) -> Series | None:
        shares = {
            day: _get_share(field, value, is_upper_bound=is_upper_bound) for day, field in self._earlier_fields.items()
        }
        return self.comparison.get_series(lambda day: shares.get(day.day))

    def _make_anomaly(
        self, metric: str, value: str, expected: tuple[float, float], subject: str, share: float | None = None
    ) -> Anomaly:
        share, total = share or _get_share(self._field, value), format_count(self._field.value_count, self.noun)
        message = f"{self.path}: {subject} in {format_share(share)} of {total}"
        if metric != "new_category":
            message += f"; {'the commonest is ' if metric == 'constant' else ''}{format_usual(expected)}"
        return self.comparison.make_anomaly(
            "drift", metric, share, expected, path=self.path, group=value, message=message
        )


def _get_share(field: FieldStatistics, value: str, *, is_upper_bound: bool = False) -> float:
    """The share of an infrequent value is not known if the field has too many, so this is a bound."""
    if value in field.category_counts:
        return field.category_counts[value] / field.value_count
    return MIN_FREQUENT_SHARE if is_upper_bound and not field.has_all_categories else 0


def _list_by_frequency(field: FieldStatistics) -> list[str]:
    return sorted(field.category_counts, key=field.category_counts.__getitem__, reverse=True)


def _split_tokens(texts: list[str]) -> set[str]:
    return {token.lstrip("0") for text in texts for token in re.findall(r"\d+|[a-z]+", text.lower())}


def _list_date_parts(day: date) -> list[str]:
    quarter, zero_based_month = (day.month + 2) // 3, day.month - 1
    texts = [*map(day.strftime, _DATE_PART_FORMATS), str(quarter), str(zero_based_month)]
    return [text.lower().lstrip("0") for text in texts]
