"""Find and load a project's `readiness.yaml`."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from readiness.common.documents import Document, DocumentPath
from readiness.common.errors import SettingsError
from readiness.common.text import format_suggestion
from readiness.common.user_paths import expand_user
from readiness.config.reserved_paths import ProjectPaths
from readiness.config.settings import ProjectSettings, describe_directory_pattern

SETTINGS_FILE_NAME = "readiness.yaml"
_MISNAMED_SETTINGS_FILES = ("readiness.yml", "readiness.yaml.txt", "Readiness.yaml", "Readiness.yml")
_VARIABLE_PATTERN = re.compile(r"\$(?P<escape>\$?)\{(?P<name>[^}]*)\}")


@dataclass(frozen=True)
class ProjectConfig:
    settings: ProjectSettings
    paths: ProjectPaths
    document: Document  # For error messages with line numbers.

    def validate_tolerances(self, dataset_name: str, known_names: Collection[str]) -> None:
        """Raise SettingsError if `tolerate` (the allowed failure rate by check or rule) has an unknown name."""
        for name in self.settings.datasets[dataset_name].tolerate:
            if name not in known_names:
                message = f"there is no check or rule `{name}`{format_suggestion(name, known_names)}"
                raise self.document.make_error(["datasets", dataset_name, "tolerate", name], message)


def find_settings_file(project: str | os.PathLike[str] | None) -> Path:
    """Return the settings file in `project` or, if that is None, the nearest in or above the working directory."""
    if project is not None:
        path = Path(expand_user(project))
        return path if path.is_file() else _find_in_directory(path) or path / SETTINGS_FILE_NAME
    if settings_file := find_nearest_settings_file():
        return settings_file
    raise SettingsError(
        f"there is no {SETTINGS_FILE_NAME} here or above; name the project with `project`, or run `readiness init`",
        parameters=["project"],
    )


def find_nearest_settings_file() -> Path | None:
    """Return the nearest settings file in or above the working directory."""
    return next(filter(None, map(_find_in_directory, (Path.cwd(), *Path.cwd().parents))), None)


def _find_in_directory(directory: Path) -> Path | None:
    """Raise SettingsError for a misnamed file: to skip it could select the project of a parent directory."""
    if (directory / SETTINGS_FILE_NAME).exists():
        return directory / SETTINGS_FILE_NAME
    for name in _MISNAMED_SETTINGS_FILES:
        if (directory / name).exists():
            raise SettingsError(f"{directory / name} is not read; rename it to {SETTINGS_FILE_NAME}")
    return None


def load_config(settings_file: Path) -> ProjectConfig:
    document = Document.load(settings_file, SettingsError)
    data = _expand_variables(document, document.data, ())
    settings, paths = document.parse_model(ProjectSettings, data), ProjectPaths.from_settings(document, data)
    for name, dataset in settings.datasets.items():
        if dataset.files and (paths.directory / expand_user(dataset.files)).is_dir():
            raise document.make_error(["datasets", name, "files"], describe_directory_pattern(dataset.files))
    for name, task in settings.tasks.items():
        for location, dataset_name in task.iterate_dataset_references():
            if dataset_name not in settings.datasets:
                hint = format_suggestion(dataset_name, settings.datasets)
                message = f"task `{name}`: there is no dataset `{dataset_name}`{hint}"
                raise document.make_error(["tasks", name, *location], message)
    paths.require_no_overlap(document)
    return ProjectConfig(settings, paths, document)


def load_project_paths(settings_file: Path) -> ProjectPaths:
    """Return the input and storage paths of a project, which no output may overwrite. Its settings may be invalid.

    An unset environment variable stays unexpanded. If the file cannot be parsed, the default locations are returned.
    """
    with suppress(SettingsError, ValueError):
        document = Document.load(settings_file, SettingsError)
        return ProjectPaths.from_settings(document, _expand_variables(document, document.data, (), allow_unset=True))
    return ProjectPaths.from_settings(Document(settings_file, b"", {}, SettingsError), {})


def _expand_variables(document: Document, value: Any, path: DocumentPath, allow_unset: bool = False) -> Any:
    """Substitute `${VAR}` after parsing, so that a variable's value is always text. `$${` is a literal `${`."""

    def substitute_variable(match: re.Match[str]) -> str:
        if match["escape"]:
            return match[0][1:]
        if not os.environ.get(match["name"]) and not allow_unset:
            problem = "is empty" if match["name"] in os.environ else "is not set"
            raise document.make_error(path, f"the environment variable {match['name']} {problem}")
        return os.environ.get(match["name"]) or match[0]

    if isinstance(value, dict):
        return {key: _expand_variables(document, item, (*path, key), allow_unset) for key, item in value.items()}
    if isinstance(value, list):
        return [_expand_variables(document, item, (*path, index), allow_unset) for index, item in enumerate(value)]
    return _VARIABLE_PATTERN.sub(substitute_variable, value) if isinstance(value, str) else value
