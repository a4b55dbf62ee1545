"""The record checks of the `inbound` profile: citations, unlisted values, and the event-time window.

`inbound` data is physical measurements. A record's *citations* name the specifications that it follows, and the
optional check G2 grades them. A *manifest* is a YAML file in which a producer states a data file's checksum, version
and time window. Each method yields pairs of a finding (a validation result) and the indexes of the records that have
it. `scopes` holds a batch of records.
"""

from collections.abc import Iterator

import pyarrow as pa

from readiness.contract import Contract
from readiness.model.finding import Finding
from readiness.profiles.inbound.citations import check_citations, has_citation_fields
from readiness.profiles.inbound.value_checks import check_values
from readiness.profiles.inbound.windows import OUTSIDE_WINDOW, find_times_outside_window
from readiness.validation.extension import ValidationExtension
from readiness.validation.record_scopes import RecordScopes


class InboundValidationExtension:
    check_values = staticmethod(check_values)

    def check_records(self, contract: Contract, scopes: RecordScopes) -> Iterator[tuple[Finding, set[int]]]:
        if "G2" in contract.spec.quality_gates and has_citation_fields(contract):
            yield from check_citations(contract, scopes)

    def check_delivery(
        self, delivery_context: tuple[int, int], event_times: pa.Array
    ) -> Iterator[tuple[Finding, set[int]]]:
        """Check `event_times` against `delivery_context`, the first and last event time that the manifest allows."""
        yield OUTSIDE_WINDOW, find_times_outside_window(delivery_context, event_times)


EXTENSION: ValidationExtension = InboundValidationExtension()
