"""`ingest --accept-clock`: record that the commits which are dated in the future were made no later than now."""

from readiness.contract import Contract
from readiness.model.ledger_rows import CommitMetadata
from readiness.storage.clock import is_clock_behind
from readiness.storage.repository import DatasetRepository
from readiness.storage.transaction import open_transaction


def accept_clock(repository: DatasetRepository, contract: Contract, metadata: CommitMetadata) -> None:
    """Commit a correction if writers are blocked by the clock. `contract` is for a dataset that has no commit yet."""
    with repository.read_catalog() as catalog:
        if not is_clock_behind(repository.ledger.clock(), catalog.get_head_commit_time()):
            return
        first_contract = None if catalog.contract else contract
    with open_transaction(repository, "clock", metadata, first_contract):
        pass  # The correction is computed under the ledger's lock, for this action.
