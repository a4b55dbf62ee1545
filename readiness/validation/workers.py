"""Parallel validation in worker processes. One task is a list of batches, and produces one `ValidationResult`.

Workers are plain subprocesses that exchange pickles over pipes. Unlike those of `multiprocessing`, they do not import
the caller's main module, are safe to start from a threaded host such as Dagster, and exit when their parent is killed.
The command forks them instead, which saves their imports.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from functools import cache, lru_cache
from itertools import chain, islice
from queue import SimpleQueue
from subprocess import PIPE
from typing import IO

from readiness.common import process_environment
from readiness.common.cpu_quota import read_cpu_quota
from readiness.common.errors import ReadinessError
from readiness.common.forked_process import ForkedProcess
from readiness.common.reusable_processes import kill_process, send_message, serve_requests
from readiness.contract import Contract
from readiness.model.batch import RawBatch
from readiness.validation.batch_validator import BatchValidator, ValidationOptions, ValidationResult
from readiness.validation.rules import RuleLimitError

_MAX_IN_PROCESS_TASKS = 3  # Starting a worker without a fork takes about as long as this many tasks.
_MAX_DEFAULT_WORKER_COUNT = 16
_PIPE_BYTES = 1 << 20

_get_cached_validator = lru_cache(maxsize=16)(BatchValidator)


@cache
def get_default_worker_count() -> int:
    """Return the number of CPUs that the affinity and the cgroup quota allow, up to a maximum."""
    return min(os.process_cpu_count() or 1, read_cpu_quota() or _MAX_DEFAULT_WORKER_COUNT, _MAX_DEFAULT_WORKER_COUNT)


def validate_batches(
    contract: Contract, options: ValidationOptions, tasks: Iterator[list[RawBatch]], worker_count: int
) -> Iterator[ValidationResult]:
    """Yield the result of each task, in no particular order. With few tasks or one worker, no process is started."""
    can_fork = process_environment.can_fork()
    max_in_process_tasks = 1 if can_fork else _MAX_IN_PROCESS_TASKS
    lookahead_tasks = list(islice(tasks, max_in_process_tasks + 1 if worker_count > 1 else 1))
    use_workers = len(lookahead_tasks) > max_in_process_tasks
    # Popping releases the memory of each task once it is done.
    tasks = chain((lookahead_tasks.pop(0) for _ in range(len(lookahead_tasks))), tasks)
    if not use_workers:
        yield from (_get_cached_validator(contract, options).validate_batches(task) for task in tasks)
        return

    contract_json = contract.to_json()
    idle_workers: SimpleQueue[_WorkerProcess] = SimpleQueue()

    def run_task(task: list[RawBatch]) -> ValidationResult:
        worker = idle_workers.get()
        try:
            return worker.validate_batches(contract_json, options, task)
        finally:
            idle_workers.put(worker)

    with ThreadPoolExecutor(worker_count) as executor, ExitStack() as exit_stack:
        pending_futures: set[Future[ValidationResult]] = set()
        unstarted_count = worker_count
        for task in tasks:
            # Every fork precedes the executor's first thread.
            for _ in range(unstarted_count if can_fork else min(1, unstarted_count)):
                worker = _WorkerProcess(use_fork=can_fork)
                exit_stack.callback(worker.kill_process)
                idle_workers.put(worker)
                unstarted_count -= 1
            pending_futures.add(executor.submit(run_task, task))
            if len(pending_futures) > worker_count:
                completed_futures, pending_futures = wait(pending_futures, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in completed_futures)
        yield from (future.result() for future in pending_futures)


class _WorkerProcess:
    """The parent's handle to a subprocess that runs `run_worker`."""

    def __init__(self, *, use_fork: bool) -> None:
        self._is_ready = False
        command = process_environment.make_python_command(run_worker)
        environment = process_environment.LIBRARY_ENVIRONMENT | os.environ
        try:
            self._process = (
                ForkedProcess(run_worker)
                if use_fork
                else subprocess.Popen(command, stdin=PIPE, stdout=PIPE, env=environment)
            )
        except OSError as error:
            raise ReadinessError(
                f"cannot start a worker process: {error.strerror}. No records were committed. "
                "Retry with a lower value of `workers`; with 1, no process is started."
            ) from None
        assert self._process.stdin and self._process.stdout
        _enlarge_pipe(self._process.stdin)
        _enlarge_pipe(self._process.stdout)

    def validate_batches(
        self, contract_json: str, options: ValidationOptions, batches: list[RawBatch]
    ) -> ValidationResult:
        assert self._process.stdin and self._process.stdout
        try:
            if not self._is_ready:
                pickle.load(self._process.stdout)
                self._is_ready = True
            send_message((contract_json, options, batches), self._process.stdin)
            result: ValidationResult | RuleLimitError = pickle.load(self._process.stdout)
        except OSError, EOFError, ValueError, pickle.UnpicklingError:
            raise ReadinessError(
                "a worker process ended early, possibly because it ran out of memory. No records were committed. "
                "Retry with a lower value of `workers`."
            ) from None
        if isinstance(result, RuleLimitError):
            raise result
        return result

    def kill_process(self) -> None:
        kill_process(self._process)


def _enlarge_pipe(pipe: IO[bytes]) -> None:
    """Save context switches if Linux allows it. It refuses past `pipe-max-size` or `pipe-user-pages-soft`."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def run_worker() -> None:
    process_environment.retain_freed_memory()
    serve_requests(_handle_task)


def _handle_task(request: tuple[str, ValidationOptions, list[RawBatch]]) -> None:
    contract_json, options, batches = request
    validator = _get_cached_validator(Contract.from_json(contract_json), options)
    try:
        result: ValidationResult | RuleLimitError = validator.validate_batches(batches)
    except RuleLimitError as error:
        result = error
    send_message(result, sys.stdout.buffer)
