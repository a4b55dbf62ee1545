"""`readiness init`: write a project, or add datasets to one, that `ingest` and `ui` can use without edits.

**Files.** The last date in a sample's path becomes `{day}`, and the hours and shard numbers after it become wildcards.
Samples with no date, or with an active log file beside its dated rotations, become one glob such as `app.log*`, which
also matches rotated and compressed copies. Samples with different names get the narrowest glob that matches them all.

**Days.** `start` is the first day on disk that the pattern matches, sample or not. `end` is set only if the files
stop before yesterday: without it, every later day would be missing and the first ingest would fail.

**The contract** is inferred from all records of every sample, parsed as `ingest` parses them. An existing contract is
referenced by name or path, not copied, and the samples then determine only the file pattern and the format settings.

An existing `readiness.yaml` gets the new datasets, and samples that it already reads are left out. Nothing is
overwritten. An existing `workspace.yaml` or `dagster.yaml` is skipped; any other existing output file is
an error, raised before anything is written.
"""

import glob
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from readiness.common.errors import SettingsError, StorageError, UsageError
from readiness.common.output_files import write_atomically
from readiness.common.text import format_count
from readiness.common.user_paths import expand_user
from readiness.config.file_pattern import make_any_day_glob
from readiness.config.format_settings import DEFAULT_FORMAT_SETTINGS, FormatSettings
from readiness.config.loading import SETTINGS_FILE_NAME, load_config
from readiness.config.settings import DatasetSettings
from readiness.contract import load_contract
from readiness.contract.loading import list_bundled_contracts
from readiness.export.guard import require_safe_outputs
from readiness.scaffold.dataset_plan import DatasetPlan, plan_datasets
from readiness.scaffold.file_patterns import FilePattern, infer_file_pattern
from readiness.scaffold.samples import detect_format_settings, select_sample_files
from readiness.scaffold.settings_file import add_datasets
from readiness.scaffold.templates import (
    DAGSTER_FILES,
    render_contract_yaml,
    render_dataset_yaml,
    render_schema_json,
    render_settings_yaml,
)
from readiness.sources.file_listing import add_compression_suffixes

_MAX_DATASET_NAME_LENGTH = 60


def initialize_project(
    directory: Path,
    sample_paths: list[Path],
    contract: str | None,
    closed: bool,
    format_settings: FormatSettings = DEFAULT_FORMAT_SETTINGS,
) -> list[str]:
    """Write a project with a dataset for each family of file names, or add those datasets to an existing project.

    Args:
        directory: The project directory. It is created if necessary.
        sample_paths: Sample files, or directories of them.
        contract: The name or path of an existing contract, or None to infer one from the samples.
        closed: Whether the inferred contract rejects keys that the samples do not have.
        format_settings: How to read the samples. What these leave unset is inferred.

    Returns:
        Sentences for the user that state what was chosen and written.

    Raises:
        UsageError: If the arguments conflict, the samples are unusable, or an output file already exists.
        StorageError: If a file cannot be written.
    """
    if not sample_paths and not contract:
        raise UsageError(
            "sample files or a contract are required; run `readiness init --from FILE...` or "
            "`readiness init --contract CONTRACT`"
        )
    if contract and closed:
        raise UsageError(f"`closed` applies only to an inferred contract; set `closed: true` in {contract} instead")
    settings_path, today = directory / SETTINGS_FILE_NAME, datetime.now(UTC).date()
    existing_datasets = load_config(settings_path).settings.datasets if os.path.lexists(settings_path) else {}
    sample_files, notes = _remove_known_files(_list_sample_files(sample_paths, directory), directory, existing_datasets)
    if contract:
        plans = [_plan_for_contract(directory, sample_files, format_settings, today)]
    else:
        plans, skipped_family_notes = plan_datasets(directory, sample_files, format_settings, closed)
        notes += skipped_family_notes

    file_contents: dict[str, str] = {}
    dataset_names, datasets_text, lines = list(existing_datasets), "", list[str]()
    for plan in plans:
        name = _make_dataset_name(load_contract(contract).name if contract else plan.pattern.stem, dataset_names)
        dataset_names.append(name)
        contract_reference = _make_contract_reference(contract, directory) if contract else f"contracts/{name}"
        if plan.contract:
            file_contents[f"{contract_reference}/contract.yaml"] = render_contract_yaml(name, plan.contract)
            file_contents[f"{contract_reference}/schema.json"] = render_schema_json(plan.contract.schema) + "\n"
        end_day = _choose_end_day(plan.pattern, today)
        datasets_text += render_dataset_yaml(name, contract_reference, plan, end_day)
        lines += [*_describe_pattern(name, plan.pattern, end_day), *plan.notes, *([""] if len(plans) > 1 else [])]
    _require_absent(*(directory / name for name in file_contents))

    if existing_datasets:
        _extend_project(directory, file_contents, datasets_text)
        notes.append(f"Added {', '.join(dataset_names[len(existing_datasets) :])} to {SETTINGS_FILE_NAME}.")
    else:
        skipped_files = [name for name in DAGSTER_FILES if os.path.lexists(directory / name)]
        notes += [f"Left the existing {name} unchanged." for name in skipped_files]
        file_contents |= {name: text for name, text in DAGSTER_FILES.items() if name not in skipped_files}
        file_contents[SETTINGS_FILE_NAME] = render_settings_yaml(datasets_text)
        require_safe_outputs([directory / name for name in file_contents])
        with _create_files(directory, file_contents):
            pass
    location = "" if directory == Path() else f" in {directory}"
    return [*lines, *notes, *([f"Wrote {', '.join(sorted(file_contents))}{location}."] if file_contents else [])]


def _plan_for_contract(
    directory: Path, sample_files: list[Path], given_settings: FormatSettings, today: date
) -> DatasetPlan:
    if not sample_files:
        pattern = FilePattern(
            f"data/{{day}}.{given_settings.format or 'jsonl'}*", stem="", days=[today], non_sample_paths=[]
        )
        return DatasetPlan(
            [],
            pattern,
            given_settings,
            notes=["Put each day's file at that path, or change `files` in readiness.yaml."],
        )
    format_settings = detect_format_settings(sample_files, given_settings)
    return DatasetPlan(sample_files, infer_file_pattern(directory, sample_files), format_settings)


def _remove_known_files(
    sample_files: list[Path], directory: Path, datasets: Mapping[str, DatasetSettings]
) -> tuple[list[Path], list[str]]:
    """Return the samples that none of `datasets` reads, and a note on each dataset that reads some."""
    notes = []
    for name, dataset in datasets.items():
        any_day_glob = expand_user(make_any_day_glob(dataset.files or ""))
        known_paths = {
            (directory / path).resolve()
            for glob_pattern in add_compression_suffixes(any_day_glob)
            for path in glob.glob(glob_pattern, root_dir=directory, recursive=True)  # noqa: PTH207
        }
        new_files = [path for path in sample_files if path.resolve() not in known_paths]
        if known_count := len(sample_files) - len(new_files):
            notes.append(f"The dataset `{name}` already reads {format_count(known_count, 'sample file')}.")
            sample_files = new_files
    if notes and not sample_files:
        raise UsageError(" ".join([f"{directory / SETTINGS_FILE_NAME} already exists, and no sample is new.", *notes]))
    return sample_files, notes


def _extend_project(directory: Path, file_contents: dict[str, str], datasets_text: str) -> None:
    """Write the new contracts, and add `datasets_text` to the settings. Change nothing if those would not load."""
    settings_path = (directory / SETTINGS_FILE_NAME).resolve()
    old_text = settings_path.read_bytes().decode()
    new_text = add_datasets(old_text, datasets_text)
    require_safe_outputs([directory / name for name in file_contents])
    with _create_files(directory, file_contents):
        _replace_text(settings_path, new_text)
        try:
            load_config(directory / SETTINGS_FILE_NAME)
        except SettingsError:  # The new files overlap an output of the project, for example.
            _replace_text(settings_path, old_text)
            raise


def _replace_text(path: Path, text: str) -> None:
    with write_atomically(path) as file:
        file.write(text.encode())


def _require_absent(*paths: Path) -> None:
    for path in paths:
        if os.path.lexists(path):
            raise UsageError(f"{path} already exists, and init does not overwrite files; choose another directory")


def _list_sample_files(sample_paths: list[Path], project_directory: Path) -> list[Path]:
    """Expand the directories among `sample_paths`, without the project's contracts, and remove duplicates."""
    sample_files, contracts_directory = [], (project_directory / "contracts").resolve()
    for path in sample_paths:
        if path.is_dir():
            names = sorted(glob.glob("**", root_dir=path, recursive=True))  # noqa: PTH207
            paths = (path / name for name in names if not (path / name).resolve().is_relative_to(contracts_directory))
            if not (directory_files := list(filter(Path.is_file, paths))):
                raise UsageError(f"{path}: the sample directory contains no files")
            sample_files += select_sample_files(directory_files)
        elif path.is_file():
            sample_files.append(path)
        elif path.exists():
            raise UsageError(f"{path}: a sample must be a regular file")
        else:
            raise UsageError(f"{path}: no such file")
    return list(dict.fromkeys(sample_files))


def _make_dataset_name(text: str, used_names: list[str]) -> str:
    """Convert `text` to an unused name that is valid as a directory, an asset key and a command-line argument."""
    name = "_".join(re.findall(r"[a-z0-9]+", text.lower()))[:_MAX_DATASET_NAME_LENGTH]
    name = name if name[:1].isalpha() else f"events_{name}".rstrip("_")
    normalized_names = {used_name.lower().replace("-", "_") for used_name in used_names}
    candidates = (name, *(f"{name}_{number}" for number in range(2, len(used_names) + 2)))
    return next(candidate for candidate in candidates if candidate not in normalized_names)


def _make_contract_reference(contract: str, project_directory: Path) -> str:
    """Return the `contract` setting: a bundled contract's name, or a path relative to `project_directory`."""
    if contract in list_bundled_contracts():
        return contract
    path = Path(os.path.relpath(Path(expand_user(contract)).resolve(), project_directory.resolve())).as_posix()
    if "${" in path:
        raise UsageError(f"{contract}: readiness.yaml would read the `${{` in this path as a variable; rename it")
    return f"./{path}" if path in list_bundled_contracts() else path


def _choose_end_day(pattern: FilePattern, today: date) -> date | None:
    """Return the last day that has a file, or None if it is within a day of `today`, and so current in some zone."""
    return pattern.days[-1] if pattern.days and abs(pattern.days[-1] - today) > timedelta(days=1) else None


def _describe_pattern(dataset_name: str, pattern: FilePattern, end_day: date | None) -> Iterator[str]:
    summary = f"The dataset `{dataset_name}` reads `{pattern.text}`"
    if not pattern.days:
        yield f"{summary}. The pattern has no date, so each read is assigned to the day on which it runs."
        if paths := pattern.non_sample_paths:
            yield f"It also matches {format_count(len(paths), 'file')} besides the samples, such as {paths[0]}."
        return
    yield f"{summary}, from {pattern.days[0]}, with days in UTC."
    if end_day:
        yield f"The files stop at {end_day}, so that is its `end`. Remove it if more will come."
    day_count = (pattern.days[-1] - pattern.days[0]).days + 1
    if missing_day_count := day_count - len(pattern.days):
        yield (
            f"There is no file for {format_count(missing_day_count, 'day')} in that range, and such a day fails. "
            "If that is normal, set `missing: ok` in readiness.yaml."
        )


@contextmanager
def _create_files(directory: Path, file_contents: dict[str, str]) -> Iterator[None]:
    """Write new files, and delete them if that or the block fails: a leftover one would fail the next attempt."""
    with ExitStack() as cleanup:
        try:
            for name, text in file_contents.items():
                path = directory / name
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("x", encoding="utf-8", newline="\n") as file:
                    cleanup.callback(path.unlink)
                    file.write(text)
            yield
        except OSError as error:
            raise StorageError(f"{error.filename or directory}: {error.strerror}") from None
        cleanup.pop_all()
