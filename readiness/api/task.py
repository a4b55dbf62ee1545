"""`Task`: the public interface to one prediction task of a project.

The *ledger* is the project's store: a SQL catalog and Parquet files. An *example* is one record of the task's dataset,
and the *holdout* has the examples whose decision time is from `holdout_from` on.
"""

import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Unpack

from readiness.api.arguments import SnapshotSelection, parse_as_of_time, parse_day_range
from readiness.api.dataset import Dataset
from readiness.common.errors import StorageError
from readiness.common.output_files import PathLike, write_text
from readiness.common.user_paths import expand_optional_path
from readiness.config.loading import ProjectConfig
from readiness.export.earlier_outputs import require_replaceable
from readiness.export.guard import require_safe_outputs, require_suffix
from readiness.model.assessment import Assessment
from readiness.model.report import TaskReadiness
from readiness.model.scores import ScoreResult
from readiness.prediction import example_files
from readiness.prediction.assessment import assess_examples
from readiness.prediction.example_columns import ExampleColumns
from readiness.prediction.examples import open_examples
from readiness.prediction.feature_joins import run_feature_joins
from readiness.prediction.predictions import PredictionColumns
from readiness.prediction.task_view import TaskView
from readiness.query.snapshot import require_read_before
from readiness.storage import task_records

logger = logging.getLogger(__name__)


class Task:
    """Get one from a project: `readiness.open().get_task("slow-request")`.

    `day`, or `start` and `end`, select days of the task's `dataset`. `as_of` and `commit` apply to all its datasets.
    Methods raise SettingsError if the task's paths or SQL do not fit the contracts.
    """

    def __init__(self, name: str, config: ProjectConfig, datasets: Mapping[str, Dataset]) -> None:
        self.name, self.settings = name, config.settings.tasks[name]
        self._config, self._dataset = config, datasets[self.settings.dataset]
        self._contexts = {name: datasets[name].context for name in self.settings.dataset_names}

    def assess(
        self, out: PathLike | None = None, *, html: PathLike | None = None, **selection: Unpack[SnapshotSelection]
    ) -> Assessment:
        """Check whether the examples could support a fair test of a prediction.

        Args:
            out: A directory to write the training data, the holdout, its labels and a manifest to.
            html: A file to write the result to, as one page.

        Returns:
            The result. A status of `not_ready` is returned, not raised, and `out` is written even then.
        """
        out, html = expand_optional_path(out), expand_optional_path(html)
        output_paths = [Path(out, name) for name in example_files.FILE_NAMES] if out else []
        require_safe_outputs([*output_paths, html], project=self._config.paths)
        require_replaceable(html, "HTML report")
        if out:
            example_files.require_replaceable_directory(Path(out))
        view = self._open_view(selection)
        with open_examples(view, with_own_features=bool(out)) as examples:
            joins = run_feature_joins(examples)
            assessment = assess_examples(examples, joins)
            if out:
                example_files.write_example_files(examples, joins, assessment, Path(out))
        self._record_status(view, assessment)
        _write_page(html, assessment)
        return assessment.model_copy(update={"files": list(map(str, output_paths))})

    def score(
        self,
        out: PathLike | None = None,
        *,
        allow_failed: bool = False,
        html: PathLike | None = None,
        **selection: Unpack[SnapshotSelection],
    ) -> ScoreResult:
        """Score the predictions of the holdout.

        Args:
            out: A Parquet file to write a row for each prediction to, with its status, outcome and losses.
            allow_failed: Score even if the task is `not_ready`.
            html: A file to write the result to, as one page.

        Raises:
            Refused: If the task is `not_ready`, unless `allow_failed`.
        """
        from readiness.prediction.score import score_task

        out, html = expand_optional_path(out), expand_optional_path(html)
        require_suffix(out, ".parquet")
        require_safe_outputs([out, html], project=self._config.paths)
        require_replaceable(out, "export")
        require_replaceable(html, "HTML report")
        view = self._open_view(selection)
        result = score_task(view, allow_failed=allow_failed, rows_path=out)
        self._record_status(view, result.assessment, is_scored=result.status == "scored")
        _write_page(html, result.assessment, result)
        return result

    def _open_view(self, selection: SnapshotSelection) -> TaskView:
        """Validate the definition, audit it if it is new, and return the view that follows that commit."""
        view = self._build_view(selection)
        ExampleColumns(view)  # The correction of an invalid definition must not count as a change.
        if self.settings.predictions:
            PredictionColumns(view, self.settings.predictions)
        repository = self._dataset.context.repository
        with repository.read_catalog() as catalog:
            records, has_commit = task_records.list_definitions(catalog, self.name), bool(catalog.last_commit)
        if not has_commit or (records and records[-1].definition == self.settings.definition):
            return view
        try:
            with self._dataset.writer.open_write():
                task_records.commit_definition(repository, self.name, self.settings)
        except StorageError as error:  # A read-only ledger can still be assessed.
            logger.warning("Recording the definition of %s failed: %s", self.name, str(error).splitlines()[0])
        return self._build_view(selection)

    def _build_view(self, selection: SnapshotSelection) -> TaskView:
        context = self._dataset.context
        first_day, last_day = parse_day_range(selection, context.get_today, SnapshotSelection)
        as_of_time, pinned_commit = parse_as_of_time(selection), selection.get("commit")
        with context.read_selected_catalog(pinned_commit) as catalog:
            commit, current_time = catalog.max_commit, context.repository.ledger.clock()
            if pinned_commit is not None:
                current_time = catalog.get_commit_times([commit])[commit]
            if as_of_time is not None:
                require_read_before(catalog, as_of_time)
                as_of_time = current_time = min(as_of_time, current_time)  # A future time would close open windows.
        contracts = {}
        for name, other_context in self._contexts.items():
            with other_context.repository.read_catalog(commit) as catalog:
                contracts[name] = catalog.contract or other_context.contract
        return TaskView(
            self.name,
            self.settings,
            self._config.document,
            {name: other_context.repository for name, other_context in self._contexts.items()},
            contracts,
            commit,
            pinned_commit is not None,
            as_of_time,
            current_time,
            first_day,
            last_day,
        )

    def _record_status(self, view: TaskView, assessment: Assessment, *, is_scored: bool = False) -> None:
        """Store the status for reports, unless the view is partial or the ledger is read-only."""
        if not view.is_latest or not view.commit:
            return
        repository = self._dataset.context.repository
        with repository.read_catalog() as catalog:
            previous = task_records.load_status(catalog, self.name, self.settings, view.commit)
        status = TaskReadiness(task=self.name, status="scored", commit=view.commit, needs=None)
        if failed_ids := [f"`{check.id}`" for check in assessment.checks if check.result == "fail"]:
            status = status.model_copy(update={"status": "not_ready", "needs": f"a pass of {', '.join(failed_ids)}"})
        elif not is_scored and status != previous:
            needs = "predictions recorded before their outcomes, and `readiness score`"
            status = status.model_copy(update={"status": "ready", "needs": needs})
        if status != previous:
            with suppress(StorageError):
                task_records.save_status(repository, self.settings, status)


def _write_page(html: PathLike | None, assessment: Assessment, result: ScoreResult | None = None) -> None:
    if html:
        from readiness.reporting.prediction_html import render_prediction_html

        write_text(html, render_prediction_html(assessment, result))
