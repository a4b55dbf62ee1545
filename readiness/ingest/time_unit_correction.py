"""Date records again, and keep those that were too old on arrival, once a new contract has corrected the time unit.

A contract is a versioned schema with rules. A change of unit needs a new MAJOR version with a migration, and content
normally keeps its validation result from before a migration. If the migration only copies each field to itself, the
files were in the new form all along. The decision `overrule` says so for one read (an attempt to read a source).
"""

from readiness.contract import Contract
from readiness.storage.transaction import Transaction


def decide_corrected_time_unit(transaction: Transaction) -> None:
    """Add `overrule` for each file that is validated again under another time unit.

    For a file with expired records, any change of the event time suffices.
    """
    catalog, contract = transaction.catalog, transaction.contract
    if not (revalidations := [read for read in transaction.reads if read.is_usable and read.change == "judged_again"]):
        return
    expired_ids = catalog.find_expired_generations(None, None)
    contracts = [other for other, _ in catalog.get_contracts_with(contract).values()]
    has_unit_change = any(_has_other_time_unit(other, contract) for other in contracts)
    for read in revalidations:
        is_expired = read.source_generation_id in expired_ids
        if not is_expired and not has_unit_change:
            continue
        earlier_reads = catalog.list_reads_of_source(read.source_id)
        earlier_contracts = [catalog.contracts[other.contract_sha256][0] for other in earlier_reads]
        first_major = min(map(_get_major_version, [contract, *earlier_contracts]))
        steps = [
            step
            for other in contracts
            if other.spec.migration and _get_major_version(other) > first_major
            for step in other.spec.migration.forward.items()
        ]
        is_identity = bool(steps) and all(sql.replace('"', "").strip() == path for path, sql in steps)
        is_event_time_changed = earlier_contracts[-1].spec.event_time != contract.spec.event_time
        is_corrected = _has_other_time_unit(earlier_contracts[-1], contract) or (is_expired and is_event_time_changed)
        if is_identity and is_corrected:
            transaction.add_decision("overrule", read)


def _has_other_time_unit(old: Contract, new: Contract) -> bool:
    pairs = ((old.spec.event_time, new.spec.event_time), (old.spec.assembled_at, new.spec.assembled_at))
    return any(before and after and before.path == after.path and before.unit != after.unit for before, after in pairs)


def _get_major_version(contract: Contract) -> int:
    return int((contract.spec.version or "0").partition(".")[0])
