"""The exceptions of the public API.

Invalid input data raises no exception: it is recorded, and appears in reports. The *ledger* is the project's store of
ingested data, and a *contract* is the schema and rules that its records must satisfy.
"""

from collections.abc import Callable, Sequence

RECOVERY_NOTE = "No commit is left half written. Fix the cause, and run the same command again."


class ReadinessError(Exception):
    """Base class. The message names the cause, and never quotes a record.

    Args:
        message: The text, with parameter names between backticks.
        parameters: The API parameters that `message` names, which the command line shows as options.
    """

    exit_status = 2

    def __init__(self, message: str, *, parameters: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.parameters = parameters

    def render(self, format_parameter: Callable[[str], str]) -> str:
        """Return the message with each parameter name spelled by `format_parameter`."""
        message = str(self)
        for name in self.parameters:
            message = message.replace(f"`{name}`", format_parameter(name))
        return message


class ContractError(ReadinessError):
    """A contract does not load, or is not a valid successor of the ledger's contract."""


class SettingsError(ReadinessError):
    """`readiness.yaml`, or a file that it names, does not load."""


class UsageError(ReadinessError):
    """An argument is invalid."""


class NothingToReadError(UsageError):
    """The dataset's sources can be read only as of today, which is outside the range of the ingest."""


class StorageError(ReadinessError):
    """The database, the object store or an output failed. No commit is left half written."""


class SourceChangedError(StorageError):
    """A source changed while it was being read. An ingest discards that attempt, and retries."""


class Refused(ReadinessError):
    """The request was valid and its result is negative, as for an export of a failed day or an unknown id."""

    exit_status = 1
