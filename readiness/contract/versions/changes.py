"""One difference between two contracts, and its version step: the part of a semantic version that it increments."""

from collections.abc import Iterable
from typing import Literal, get_args

from readiness.common.documents import FrozenModel

VersionStep = Literal["none", "patch", "minor", "major"]
_ASCENDING_STEPS: tuple[VersionStep, ...] = get_args(VersionStep)


class ContractChange(FrozenModel):
    """One difference between two contracts. The field names are JSON keys of `readiness contract diff`."""

    path: str  # A field path or a key of `contract.yaml`. Empty for the record as a whole.
    step: VersionStep
    sentence: str
    consumers: tuple[str, ...] = ()  # Those that the registry lists for the affected fields.

    def __str__(self) -> str:
        suffix = f" (affects {', '.join(self.consumers)})" if self.consumers else ""
        return f"{self.step.upper():5}  {self.path or 'the record'}: {self.sentence}{suffix}"


def get_step_rank(step: VersionStep) -> int:
    """Return a sort key that increases from `none` to `major`."""
    return _ASCENDING_STEPS.index(step)


def get_largest_step(changes: Iterable[ContractChange]) -> VersionStep:
    """Return the version step that `changes` require together."""
    return max((change.step for change in changes), key=get_step_rank, default="none")


def format_value_change(old_value: object, new_value: object) -> str:
    """Describe the change of a setting. A falsy value is shown as not set."""
    old_text, new_text = (f"`{value}`" if value else "not set" for value in (old_value, new_value))
    return f"was {old_text}, is now {new_text}"
