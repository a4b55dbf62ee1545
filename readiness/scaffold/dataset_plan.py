"""Divide the samples of `readiness init` into datasets, and infer each one's file pattern, format and contract.

A *family* is the files whose paths differ only in dates, numbers and rotation or compression suffixes. Each family is a
dataset, except that families with the same format and fields, such as one for each server, are one.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from readiness.common.errors import UsageError
from readiness.config.format_settings import DEFAULT_FORMAT_SETTINGS, FormatSettings
from readiness.scaffold.file_patterns import FilePattern, get_family_name, infer_file_pattern
from readiness.scaffold.inference import InferredContract
from readiness.scaffold.samples import get_format_name, infer_from_files


@dataclass(frozen=True)
class DatasetPlan:
    sample_files: list[Path]
    pattern: FilePattern
    format_settings: FormatSettings = DEFAULT_FORMAT_SETTINGS  # Only those that the files need.
    contract: InferredContract | None = None  # None if the dataset uses an existing contract.
    notes: list[str] = field(default_factory=list)


def plan_datasets(
    directory: Path, sample_files: list[Path], given_settings: FormatSettings, closed: bool
) -> tuple[list[DatasetPlan], list[str]]:
    """Return the datasets for a project in `directory`, and a note on each family without usable records.

    Raises:
        UsageError: If no family has usable records.
    """

    def plan_dataset(paths: list[Path]) -> DatasetPlan:
        pattern = infer_file_pattern(directory, paths)
        contract, format_settings = infer_from_files(paths, given_settings, closed)
        return DatasetPlan(paths, pattern, format_settings, contract, contract.notes)

    families = defaultdict(list)
    for path in sample_files:
        families[get_family_name(path)].append(path)
    plans_by_fields, errors = defaultdict(list), []
    for paths in families.values():
        try:
            plan = plan_dataset(paths)
        except UsageError as error:
            errors.append((paths[0], str(error)))
            continue
        assert plan.contract
        field_names = frozenset(plan.contract.schema.get("properties", ()))
        plans_by_fields[get_format_name(paths[0], given_settings), field_names].append(plan)
    if not plans_by_fields:
        raise UsageError("\n".join(message for _, message in errors))
    plans = []
    for similar_plans in plans_by_fields.values():
        paths = [path for plan in similar_plans for path in plan.sample_files]
        if len(similar_plans) > 1 and _has_exclusive_pattern(directory, paths, sample_files):
            plan = plan_dataset(paths)
            note = "These families of file names have the same fields. To separate them, run init on each."
            plans.append(replace(plan, notes=[note, *plan.notes]))
        else:
            plans += similar_plans
    return plans, [f"No dataset for {path}. {' '.join(message.splitlines())}" for path, message in errors]


def _has_exclusive_pattern(directory: Path, paths: list[Path], all_paths: list[Path]) -> bool:
    """Return True if one pattern matches `paths`, and none of the others among `all_paths`."""
    try:
        matched_paths = infer_file_pattern(directory, paths).non_sample_paths
    except UsageError:
        return False
    return {path.resolve() for path in all_paths}.isdisjoint((directory / path).resolve() for path in matched_paths)
