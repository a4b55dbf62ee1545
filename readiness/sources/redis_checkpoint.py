"""The position in a Redis stream that is committed with each batch, and its stored text."""

from typing import NamedTuple

FIRST_ENTRY_ID = "0-0"
UNKNOWN = "-"  # In place of a digest or a server's run id.


class EntrySample(NamedTuple):
    """An entry that was read. Finding it again shows that a changed stream was restored, and not recreated."""

    entry_id: str
    entry_digest: str


class StreamCheckpoint(NamedTuple):
    entry_id: str = FIRST_ENTRY_ID  # Of the last entry that was read.
    accounted_count: int = 0  # How many of the entries ever added were read, or are known to be lost.
    entry_digest: str = UNKNOWN  # Of that last entry, since a recreated stream may reuse its id.
    run_id: str = UNKNOWN  # Of the Redis process. It changes with a restart or a failover.
    samples: tuple[EntrySample, ...] = ()  # Of the batch's earlier entries, newest first, and ending with its first.

    def encode(self) -> str:
        words = [self.entry_id, str(self.accounted_count), self.entry_digest, self.run_id]
        return " ".join([*words, *map(":".join, self.samples)])

    @classmethod
    def decode(cls, text: str) -> StreamCheckpoint:
        entry_id, accounted_count, entry_digest, *other_words = text.split()
        run_id, *sample_words = other_words or [UNKNOWN]  # Storage format 1 has only the first three words.
        samples = tuple(EntrySample(*word.split(":")) for word in sample_words)
        return cls(entry_id, int(accounted_count), entry_digest, run_id, samples)


def select_samples(entries: list[EntrySample]) -> tuple[EntrySample, ...]:
    """Return the entries that are 1, 2, 4, ... before the last of `entries`, and then the first."""
    max_distance = len(entries) - 1
    distances = {min(1 << exponent, max_distance) for exponent in range(max_distance.bit_length() + 1)} - {0}
    return tuple(entries[max_distance - distance] for distance in sorted(distances))


def parse_entry_id(entry_id: str) -> tuple[int, ...]:
    return tuple(map(int, entry_id.split("-")))
