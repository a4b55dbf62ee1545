"""The result of `assess`. The field names of these models are the keys that `--json` prints.

An *example* is one record of a task's dataset. It is in the *holdout* if its decision time is from the task's
`holdout_from` on, and otherwise in the training data, *train*.
"""

from typing import Literal

from pydantic import Field

from readiness.common.documents import FrozenModel
from readiness.model.report import CheckReport

CHECK_DESCRIPTIONS = {
    "days_usable": "Was every day that is involved read, without a failure?",
    "holdout_is_later": "Is there training data that was known when the holdout began?",
    "no_overlap": "Is each id, content and group on one side only?",
    "features_known": "Was each feature known at the decision?",
    "outcomes_settled": "Is the share of pending outcomes small?",
    "enough_examples": "Does the holdout have the minimum counts?",
}
HOLDOUT_NOTE = "No data gate can see whether preprocessing, or the selection of features or models, used the holdout."
SYNTHETIC_NOTE = "Some records are declared synthetic, so this result says nothing about a real system."


class ExampleCounts(FrozenModel):
    """Invariant: `running = positives + negatives + pending`. For a numeric outcome, `settled` replaces the two."""

    examples: int = 0
    running: int = 0  # Not ended at the decision time.
    positives: int | None = 0
    negatives: int | None = 0
    pending: int = 0  # Without an outcome.
    settled: int = 0  # With an outcome.
    censored: int = 0  # Pending, because the record was written while it was running and below `longer_than`.
    invalid: int = 0  # Pending, because the duration is negative, or the SQL raises an error or gives NaN.


class OmittedCounts(FrozenModel):
    """The records that are an example on neither side."""

    late: int = 0  # Decided before `holdout_from`, and not in the snapshot of that time.
    no_decision_time: int = 0
    excluded: int = 0  # The copies that are invalid or in conflict.
    deleted: int = 0  # Erased or expired.


class FeatureJoinCounts(FrozenModel):
    """The result of one entry of `features`, over the running examples."""

    dataset: str
    matched: int
    unmatched: int


class TaskDefinition(FrozenModel):
    """What the audit log says of the definition in use."""

    sha256: str
    commit: int | None  # The commit that recorded it. None if it could not be recorded, as in a read-only ledger.
    defined_at: str
    changed_after_holdout_began: bool
    changed_keys: list[str]  # The keys that have changed since the holdout began.


class Assessment(FrozenModel):
    """Whether a task's records could support a fair test of a prediction."""

    task: str
    dataset: str
    status: Literal["ready", "not_ready"]
    commit: int | None  # It applies to every dataset of the task.
    as_of: str | None
    holdout_from: str | None
    outcome: Literal["boolean", "number"]
    checks: list[CheckReport]
    train: ExampleCounts
    holdout: ExampleCounts
    left_out: OmittedCounts
    features: list[FeatureJoinCounts]
    definition: TaskDefinition
    notes: list[str]
    files: list[str] = Field(default=[])  # The paths that `out` wrote.
