"""Find the source files that still contain the bytes that a snapshot ingested.

A read is the stored record of one attempt to read a source, and a snapshot is a view of a range of days. A source
generation is a sequence of reads between which the source was only appended to.
"""

from collections.abc import Collection, Iterator

from readiness.model.read import Read
from readiness.query.snapshot import Snapshot
from readiness.query.source_lines import match_source_files
from readiness.sources.source_file import SourceFile


def find_source_files(snapshot: Snapshot, generation_ids: Collection[int]) -> Iterator[tuple[SourceFile, Read]]:
    """Yield each file of the snapshot's days that continues one of these generations, with its latest read."""
    days, has_dated_files = set(snapshot.days), snapshot.repository.settings.has_dated_files
    reads = [
        read
        for read in snapshot.resolution_input.reads
        if read.source_generation_id in generation_ids and (read.day in days or not has_dated_files)
    ]
    return match_source_files(snapshot.repository, snapshot.contract, reads)
