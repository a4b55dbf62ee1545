"""The protocol of a sink: an external system that is kept up to date with a dataset's commits."""

from collections.abc import Collection
from datetime import date
from typing import Protocol, runtime_checkable

from readiness.config.settings import DatasetSettings
from readiness.storage.repository import DatasetRepository


class Sink(Protocol):
    """To add a sink, implement this protocol and list the class in `registry.SINK_TYPES`."""

    # True: synced after each commit of a command. False: only at its end, and periodically in a long-running process.
    syncs_each_commit: bool

    def __init__(self, repository: DatasetRepository) -> None: ...

    @staticmethod
    def is_configured(settings: DatasetSettings) -> bool:
        """Return True if the dataset uses this sink. Only then is it created, once for each opened dataset."""

    def sync_commits(self) -> None:
        """Process the commits after the sink's cursors in the catalog, and advance them.

        A cursor is a stored commit number, accessed with `CatalogReader.get_cursors` and `set_cursor`.
        This method is also called without a new commit, after a crash and by concurrent writers, so it must be
        idempotent. An exception fails the command, but does not undo its commits.
        """


@runtime_checkable
class ThrottledSink(Protocol):
    """A sink may implement this too, if a sync can take far longer than a small commit."""

    def sync_due_commits(self) -> None:
        """Like `sync_commits`, but it may postpone work.

        A follower or a server calls this instead, after each commit and periodically, and `sync_commits` at shutdown.
        """


@runtime_checkable
class RepairableSink(Protocol):
    """A sink may implement this too, if it can detect damage to its output."""

    def repair_days(self, days: Collection[date]) -> None:
        """Rebuild the damaged output of `days`, whose sources have just been ingested."""
