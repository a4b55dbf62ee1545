"""Ingest a source continuously as it grows: a dataset's files or stream, or standard input.

The *ledger* is the project's store: a SQL catalog and Parquet files. A *day* is a partition. Content that is *pushed*,
such as standard input, goes to the current day.
"""

import secrets
import shutil
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date
from functools import partial
from itertools import count
from tempfile import TemporaryFile
from typing import IO, Unpack

from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_exponential

from readiness.api.arguments import DayRange, parse_day_range
from readiness.api.dataset import Dataset
from readiness.common.errors import RECOVERY_NOTE, ContractError, SettingsError, StorageError, UsageError
from readiness.model.report import Report
from readiness.query.snapshot import require_ordered_range
from readiness.reporting.formatting import escape_control_characters
from readiness.sources.base import Source
from readiness.sources.pipe_buffer import PipeBuffer

_STANDARD_INPUT = "standard input"
_SLEEP_TO_WORK_RATIO = 3  # Each read hashes its whole file, and sleeping this much longer leaves most of a core idle.
_MAX_SLEEP_SECONDS = 60.0
_MAX_BACKOFF_SECONDS = 10.0
_POLLS_PER_PERIODIC_RUN = 10
_SHUTDOWN_SECONDS = 5.0  # After a stop request, a backlog that has taken longer than this is left for the next run.
_LINE_NUMBER_LIMIT = 1 << 30  # A line number has 32 bits, so on an endless pipe the numbers wrap around.


@dataclass(frozen=True)
class Follower:
    """Runs until `should_stop` returns True or the source ends, and then returns the report.

    An error at the start is raised. A later failure of the ledger, the stream or the contract is retried.
    """

    dataset: Dataset
    poll_interval_seconds: float = 1.0
    log_message: Callable[[str], None] = lambda _: None  # A line that starts with `committed` is an acknowledgement.
    should_stop: Callable[[], bool] = lambda: False

    def follow_sources(self, **days: Unpack[DayRange]) -> Report:
        """Follow the dataset's own files and stream. They end when the range's last day is over."""
        dataset, settings = self.dataset, self.dataset.settings
        start, end = parse_day_range(days, dataset.context.get_today)
        first_day, last_day = start or settings.start, end or settings.end
        clock = dataset.context.repository.ledger.clock
        with dataset.writer.open_sources(last_day) as all_sources, ExitStack() as stack:
            sources = [source for source in all_sources if source.is_configured]
            if not sources:
                raise UsageError(f"{dataset.name} has neither `files` nor `stream`; add - to follow standard input")
            require_ordered_range(first_day, last_day)
            dataset.writer.require_readable_range(None, last_day)
            dataset.writer.require_ready()
            stack.enter_context(dataset.writer.post_commit_runner.throttle_sinks())

            def poll_sources(poll_number: int) -> None:
                self._run_periodic_tasks(poll_number)
                for source in sources:
                    self._ingest_backlog(source, first_day, last_day)

            for poll_number in count():
                is_last_poll = self.should_stop() or bool(last_day and not settings.is_pending(last_day, clock()))
                start_time = time.monotonic()
                if poll_number:
                    self._retry_with_backoff(partial(poll_sources, poll_number))
                else:
                    poll_sources(poll_number)
                if is_last_poll:
                    break
                # The first poll's backlog does not predict the cost of the next one.
                is_cost_recurring = poll_number and any(source.rereads_content for source in sources)
                work_seconds = time.monotonic() - start_time if is_cost_recurring else 0
                self._sleep(
                    max(self.poll_interval_seconds, min(work_seconds * _SLEEP_TO_WORK_RATIO, _MAX_SLEEP_SECONDS))
                )
        return dataset.report(start=start, end=end)

    def follow_pipe(self, file_descriptor: int) -> Report:
        """Commit the pipe's complete lines once per poll interval, until it ends."""
        dataset, repository = self.dataset, self.dataset.context.repository
        if dataset.settings.format not in (None, "jsonl"):
            raise UsageError(
                f"a pipe can be followed only as JSON lines, and {dataset.name} has `format: "
                f"{dataset.settings.format}`; ingest it without following, or follow a file"
            )
        dataset.writer.require_ready(for_pushed_content=True)
        pipe, run_token = PipeBuffer(file_descriptor, repository.ledger.tuning.stream_batch_bytes), secrets.token_hex()
        days: set[date] = set()
        line_count = 0

        def commit_lines(lines: bytes) -> date:
            dataset.writer.reload_contract()
            # With `idempotency_key`, a retry commits nothing, and two batches of equal content are both committed.
            return dataset.writer.ingest_content(
                lines,
                source_name=_STANDARD_INPUT,
                idempotency_key=f"{run_token} {line_count}",
                first_line=line_count % _LINE_NUMBER_LIMIT + 1,
            ).day

        with dataset.writer.post_commit_runner.throttle_sinks():
            for poll_number in count():
                is_last_poll = self.should_stop()
                if lines := pipe.read_lines(
                    self.poll_interval_seconds, dataset.contract.spec.limits.line_bytes, self.should_stop
                ):
                    days.add(self._retry_with_backoff(partial(commit_lines, lines)))
                    line_count += lines.count(b"\n") + (not lines.endswith(b"\n"))
                    self.log_message(
                        f"committed {_STANDARD_INPUT}: {line_count} {'line' if line_count == 1 else 'lines'}"
                    )
                if is_last_poll or pipe.is_at_end:
                    break
                self._retry_with_backoff(partial(self._run_periodic_tasks, poll_number))
        if pipe.partial_line:
            self.log_message(f"line {line_count + 1} was incomplete, and was left out")
        days = days or {repository.get_today()}
        return self._retry_with_backoff(lambda: dataset.report(start=min(days), end=max(days)))

    def _ingest_backlog(self, source: Source, first_day: date | None, last_day: date | None) -> None:
        start_time, writer = time.monotonic(), self.dataset.writer
        for index, reader in enumerate(source.poll(lambda: self.dataset.contract, first_day, last_day)):
            if not index:
                writer.reload_contract()
            with writer.open_ingester() as ingester:
                for message in source.acknowledge(ingester.ingest_reader(reader).committed_reads):
                    self.log_message(f"committed {escape_control_characters(message)}")
            if self.should_stop() and time.monotonic() - start_time > _SHUTDOWN_SECONDS:
                return

    def _run_periodic_tasks(self, poll_number: int) -> None:
        """Reload the contract and run the writer's periodic tasks, every `_POLLS_PER_PERIODIC_RUN` polls."""
        if poll_number and not poll_number % _POLLS_PER_PERIODIC_RUN:
            self.dataset.writer.reload_contract()
            self.dataset.writer.run_periodic_tasks()

    def _retry_with_backoff[Result](self, operation: Callable[[], Result]) -> Result:
        """Retry until `operation` succeeds. After a stop request it gets one more attempt."""
        logged_cause, is_last_attempt = None, False

        def note_stop_request(_: RetryCallState) -> None:
            nonlocal is_last_attempt
            is_last_attempt = self.should_stop()

        def log_new_cause(state: RetryCallState) -> None:
            nonlocal logged_cause
            cause = str(state.outcome and state.outcome.exception()).removesuffix(f"\n{RECOVERY_NOTE}")
            if cause != logged_cause:
                logged_cause = cause
                self.log_message(f"waiting: {cause}")

        result = Retrying(
            retry=retry_if_exception_type((StorageError, ContractError, SettingsError)),
            wait=wait_exponential(self.poll_interval_seconds, max=_MAX_BACKOFF_SECONDS),
            before=note_stop_request,
            stop=lambda _: is_last_attempt,
            before_sleep=log_new_cause,
            sleep=self._sleep,
            reraise=True,
        )(operation)
        if logged_cause:
            self.log_message("resumed")
        return result

    def _sleep(self, seconds: float) -> None:
        """Sleep, but return soon after a stop request."""
        deadline = time.monotonic() + seconds
        while not self.should_stop() and (remaining_seconds := deadline - time.monotonic()) > 0:
            time.sleep(min(remaining_seconds, 0.05))


def ingest_standard_input(dataset: Dataset, standard_input: IO[bytes]) -> Report:
    """Commit the whole input as one batch, atomically. The same content a second time changes nothing."""
    dataset.writer.require_ready(for_pushed_content=True)
    with TemporaryFile() as spool_file:
        shutil.copyfileobj(standard_input, spool_file)
        day = dataset.writer.ingest_content(spool_file, source_name=_STANDARD_INPUT).day
    return dataset.report(day=day)
