"""The extension point through which a profile adds record checks that a contract's SQL rules cannot express.

A *profile* is a plugin under `profiles/`. A *finding* is a validation result for one record: a code, a path, and the
expected and actual kind of value. A batch's `delivery_context` is the constraints that its file's manifest declares,
such as a time window.
"""

from collections.abc import Iterable
from typing import Any, Protocol

import pyarrow as pa

from readiness.common.extensions import load_extensions
from readiness.contract import Contract
from readiness.model.finding import Finding
from readiness.validation.record_scopes import RecordScopes


class ValidationExtension(Protocol):
    """The `EXTENSION` object of a module `profiles/*/validation_extension.py`.

    It is called for every contract, possibly in a worker process. Each method returns pairs of a finding and the
    indexes of the records that have it. A record that failed a limit, the schema or time parsing keeps only the
    findings of that step.
    """

    def check_records(self, contract: Contract, scopes: RecordScopes) -> Iterable[tuple[Finding, set[int]]]:
        """Check the records that passed the schema. Return nothing if `contract` does not enable the check."""

    def check_values(
        self, contract: Contract, records: pa.Array, json_texts: pa.ChunkedArray
    ) -> Iterable[tuple[Finding, set[int]]]:
        """Like `check_records`, for unlisted keys and explicit nulls, which the columns do not show.

        Args:
            contract: The contract that the records passed.
            records: A struct array of their columns.
            json_texts: The JSON text of each record that its columns cannot reproduce, and null for the others.
        """

    def check_delivery(self, delivery_context: Any, event_times: pa.Array) -> Iterable[tuple[Finding, set[int]]]:
        """Check the records of a `RawBatch` that has a `delivery_context`. A record gets at most one such finding.

        Args:
            delivery_context: The value that a source extension attached to the batch.
            event_times: The event time of each record of the batch in UTC microseconds, or null if it has none.
        """


def load_validation_extensions() -> list[ValidationExtension]:
    return load_extensions("validation")
