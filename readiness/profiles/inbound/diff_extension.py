"""Versioning rules for the keys of `contract.yaml` that configure the quality gates (the checks G1 to G8).

A change that can fail a previously valid record is MAJOR. A change that only relaxes a gate is MINOR.
"""

import math
from collections.abc import Callable, Iterator

from readiness.common.timestamps import parse_duration
from readiness.contract.contract import Contract
from readiness.contract.inbound_spec import PathSpec
from readiness.contract.parameters import get_major_version
from readiness.contract.versions.changes import ContractChange, VersionStep, format_value_change
from readiness.contract.versions.extension import DiffExtension, SpecComparator
from readiness.profiles.inbound.contract_extension import get_source_version


class InboundDiffExtension:
    """The `DiffExtension` of the `inbound` profile."""

    def get_spec_comparators(self) -> dict[str, SpecComparator]:
        return {
            "source": _compare_sources,
            "quality_gates": _compare_requirement_lists,
            "equations": _compare_requirement_lists,
            "path": _compare_path_specs,
            "tau_calib": _compare_max_calibration_ages,
            "coverage": _compare_coverage,
            "cov_groups": _compare_covariance_groups,
        }


def _compare_sources(old: Contract, new: Contract, key: str) -> Iterator[ContractChange]:
    """A change is MAJOR if records must then state another MAJOR version."""
    if old.spec.source != new.spec.source:
        same_version_spec = new.spec.model_copy(update={"version": old.spec.version})
        old_major, new_major = (get_major_version(get_source_version(spec)) for spec in (old.spec, same_version_spec))
        yield ContractChange(path=key, step="patch" if old_major == new_major else "major", sentence="changed")


def _compare_requirement_lists(old: Contract, new: Contract, key: str) -> Iterator[ContractChange]:
    old_items, new_items = getattr(old.spec, key), getattr(new.spec, key)
    for item in new_items:
        if item not in old_items:
            yield ContractChange(path=key, step="major", sentence=f"`{item}` added")
    for item in old_items:
        if item not in new_items:
            yield ContractChange(path=key, step="minor", sentence=f"`{item}` removed")


def _compare_path_specs(old: Contract, new: Contract, key: str) -> Iterator[ContractChange]:
    """Compare the settings of G3, which checks the propagation path of a measurement."""
    old_path, new_path = old.spec.path or PathSpec(), new.spec.path or PathSpec()
    if old_path.delta_form != new_path.delta_form:
        step: VersionStep = "major" if old_path.delta_form else "minor"
        sentence = format_value_change(old_path.delta_form, new_path.delta_form)
        yield ContractChange(path=f"{key}.delta_form", step=step, sentence=sentence)
    yield from _compare_upper_bounds(f"{key}.max_step", old_path.max_step, new_path.max_step, float)


def _compare_max_calibration_ages(old: Contract, new: Contract, key: str) -> Iterator[ContractChange]:
    """Compare `tau_calib`, the maximum interval between a measurement and its calibration."""
    return _compare_upper_bounds(
        key, old.spec.tau_calib, new.spec.tau_calib, lambda duration: parse_duration(duration).total_seconds()
    )


def _compare_upper_bounds[Bound](
    path: str, old_bound: Bound | None, new_bound: Bound | None, to_number: Callable[[Bound], float]
) -> Iterator[ContractChange]:
    """Yield a MINOR change for a raised bound and a MAJOR change for a lowered one. None means no bound."""
    old_limit, new_limit = (math.inf if bound is None else to_number(bound) for bound in (old_bound, new_bound))
    if old_limit != new_limit:
        step: VersionStep = "minor" if new_limit > old_limit else "major"
        yield ContractChange(path=path, step=step, sentence=format_value_change(old_bound, new_bound))


def _compare_coverage(old: Contract, new: Contract, key: str) -> Iterator[ContractChange]:
    """Compare the coverage (factor, significance level or quantile) at which records must state their uncertainty."""
    if old.spec.coverage != new.spec.coverage:
        yield ContractChange(path=key, step="major", sentence="changed")


def _compare_covariance_groups(old: Contract, new: Contract, key: str) -> Iterator[ContractChange]:
    """Compare the allowed groups. An empty mapping allows every group, so declaring the first one is MAJOR."""
    old_groups, new_groups = old.spec.cov_groups, new.spec.cov_groups
    for name in old_groups | new_groups:
        if old_groups.get(name) != new_groups.get(name):
            is_relaxed = not new_groups or (bool(old_groups) and name not in old_groups)
            sentence = "added" if name not in old_groups else "changed" if name in new_groups else "removed"
            yield ContractChange(path=f"{key}.{name}", step="minor" if is_relaxed else "major", sentence=sentence)


EXTENSION: DiffExtension = InboundDiffExtension()
