"""Validate a source's batches into staged Parquet files, and complete its reads. Nothing is committed here.

A *read* records one attempt to read a source. Its line counts, and so its final state, are known only after validation.
A read is usable if its records count (state `ok`, `partial` or `no_records`). A damaged line is one that did not parse.
`Ingester` commits the result. `check` and `contract preview` report on it and discard it.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from readiness.common.errors import ContractError
from readiness.formats.registry import get_format_of_read
from readiness.model.batch import RawBatch
from readiness.model.read import Read
from readiness.model.read_state import get_state_from_counts
from readiness.sources.base import BatchGenerator, ReadContext, SourceOutput
from readiness.validation.batch_validator import BatchSummary, ValidationOptions
from readiness.validation.rules import RuleLimitError
from readiness.validation.staged_output import StagedOutput, validate_to_directory


@dataclass(frozen=True)
class PipelineResult:
    source_output: SourceOutput  # Its reads have their line counts and final states.
    staged_output: StagedOutput


def run_pipeline(
    batches: BatchGenerator,
    context: ReadContext,
    directory: Path,
    options: ValidationOptions,
    worker_count: int | None = None,
) -> PipelineResult:
    """Read and validate `batches` as a stream, and stage the results in `directory`."""
    source_output = SourceOutput()

    def read_batches() -> Iterator[RawBatch]:
        nonlocal source_output
        source_output = yield from batches

    raw_batches = read_batches()
    try:
        staged = validate_to_directory(raw_batches, directory, context.contract, options, context.tuning, worker_count)
    except RuleLimitError as error:
        deque(raw_batches, maxlen=0)  # A source returns its reads, and so their names, after its last batch.
        raise _locate_limit_error(error, source_output.reads, is_ingest=context.today is not None) from None
    reads = []
    for read in source_output.reads:
        if read.is_usable:
            read = finalize_state(_add_line_counts(read, staged.summaries.get(read.token, ())))
        if resumed_read := source_output.resumed_reads.get(read.token):
            read = _attribute_inherited_damage(read, resumed_read)
        reads.append(read)
    return PipelineResult(replace(source_output, reads=reads), staged)


def finalize_state(read: Read) -> Read:
    """Return a usable read with the state that its line counts imply."""
    # A supplied read (one that an API caller constructed) keeps its state, unless its records contradict it.
    is_caller_made = read.is_supplied and not read.is_imported
    if is_caller_made and not read.parsed_line_count and not (read.state == "ok" and read.damaged_line_count):
        return read
    keeps_hint = (
        is_caller_made
        or read.damaged_line_count
        or (read.hint and get_format_of_read(read).is_hint_relevant(read.hint, read.parsed_line_count))
    )
    state = get_state_from_counts(read.parsed_line_count, read.damaged_line_count)
    return replace(read, state=state, hint=read.hint if keeps_hint else None)


def _locate_limit_error(error: RuleLimitError, reads: Sequence[Read], *, is_ingest: bool) -> ContractError:
    read = next(read for read in reads if read.token == error.read_token)
    has_separate_records = read.checkpoint or (read.is_supplied and not read.is_imported)
    position = f"{'record' if has_separate_records else 'line'} {error.line} of {read.source_name}"
    message = f"{error} on {position}, so that read has no result. Raise the limit in the contract, or change the rule."
    is_from_pipe_or_request = read.idempotency_key and not has_separate_records
    if is_ingest and not is_from_pipe_or_request:
        message += " To reject the record and continue, run `readiness ingest --reject-over-limit --why REASON`."
    return ContractError(message)


def _add_line_counts(read: Read, summaries: Sequence[BatchSummary]) -> Read:
    if damaged_line_count := sum(summary.damaged_line_count for summary in summaries):
        line_numbers = [number for summary in summaries for number in summary.damaged_line_numbers]
        read = read.add_damaged_lines(damaged_line_count, line_numbers)
    return replace(
        read,
        parsed_line_count=read.parsed_line_count + sum(summary.parsed_line_count for summary in summaries),
        event_time_count=sum(summary.event_time_count for summary in summaries),
        out_of_order_count=sum(summary.out_of_order_count for summary in summaries),
        hint=read.hint or next((summary.hint for summary in summaries if summary.hint), None),
    )


def _attribute_inherited_damage(read: Read, resumed_read: Read) -> Read:
    """Record how many damaged lines of a file that is read on several days belong to earlier days."""
    is_same_day = resumed_read.day == read.day
    inherited_count = resumed_read.inherited_damaged_line_count if is_same_day else resumed_read.damaged_line_count
    # A truncated last line from an earlier day may have been completed since.
    if (
        resumed_read.has_truncated_last_line
        and resumed_read.inherited_damaged_line_count < inherited_count
        and read.parsed_line_count > resumed_read.parsed_line_count
        and resumed_read.resume_line not in read.damaged_line_numbers
    ):
        inherited_count -= 1
    return replace(read, inherited_damaged_line_count=min(inherited_count, read.damaged_line_count))
