"""A subprocess that evaluates expressions under a limit on CPU time and on memory, which the kernel enforces.

DuckDB cannot enforce either: `memory_limit` ignores strings and lists, and `max_execution_time` is tested only between
vectors.
"""

import pickle
import signal
import sys
from typing import Literal

import pyarrow as pa

from readiness.common.reusable_processes import (
    ProcessPool,
    get_data_segment_bytes,
    kill_process,
    limit_memory,
    send_message,
    serve_requests,
)
from readiness.contract.expressions import Expression, evaluate_expressions
from readiness.contract.spec import RecordLimits
from readiness.validation.expression_evaluation import Evaluation
from readiness.validation.record_scopes import RecordScopes

LimitName = Literal["rule_seconds", "rule_memory_bytes"]


def evaluate_in_subprocess(
    expressions: list[Expression], records: pa.Array, limits: RecordLimits
) -> list[Evaluation] | LimitName:
    """Return the result of `RecordScopes.evaluate_expressions`, or the name of the limit that it exceeded."""
    process = _PROCESS_POOL.acquire_process()
    assert process.stdin and process.stdout
    try:
        send_message((expressions, records, limits), process.stdin)
        response: list[Evaluation] | LimitName | Exception = pickle.load(process.stdout)
    except OSError, EOFError, pickle.UnpicklingError:
        # An allocation that fails in native code may abort the process, and the kernel may kill it for memory.
        response = "rule_seconds" if process.wait() == -signal.SIGPROF else "rule_memory_bytes"
    except BaseException:
        kill_process(process)
        raise
    if isinstance(response, list):
        _PROCESS_POOL.release_process(process)
        return response
    kill_process(process)
    if isinstance(response, Exception):
        raise response
    return response


def run_evaluation_process() -> None:
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    evaluate_expressions(["n"], pa.table({"n": [0]}))  # What the first query allocates is not charged to a rule.
    base_bytes = get_data_segment_bytes()

    def handle_request(request: tuple[list[Expression], pa.Array, RecordLimits]) -> None:
        expressions, records, limits = request
        with limit_memory(base_bytes + records.nbytes + limits.rule_memory_bytes):
            signal.setitimer(signal.ITIMER_PROF, limits.rule_seconds)
            response = _evaluate_request(expressions, records)
            signal.setitimer(signal.ITIMER_PROF, 0)
        send_message(response, sys.stdout.buffer)

    serve_requests(handle_request)


def _evaluate_request(expressions: list[Expression], records: pa.Array) -> list[Evaluation] | LimitName | Exception:
    try:
        return RecordScopes(records).evaluate_expressions(expressions)
    except MemoryError, pa.ArrowCapacityError:
        return "rule_memory_bytes"
    except Exception as error:
        return RuntimeError(f"evaluating an expression raised {error!r}")


_PROCESS_POOL = ProcessPool(run_evaluation_process, "the process that evaluates rules")
