"""Read the files that the caller passes to the `check` command.

`check` stores nothing, so there is no checkpoint, and each file is read from its start. A `Read` is the result of one
attempt to read a source. A *manifest* is a file that describes a data file, and `delivery_context` is its constraints
on the records. `supplied_batches` are records that the caller read itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from readiness.common import timestamps
from readiness.sources.base import BatchGenerator, ReadContext, SourceOutput
from readiness.sources.extension import ManifestResolver, get_manifest_extension
from readiness.sources.file_content import open_file_stream, read_file_batches, start_read
from readiness.sources.pushed import PushedBatch
from readiness.sources.source_file import SourceFile


@dataclass(frozen=True)
class NamedFilesReader:
    files: Sequence[SourceFile]
    manifests: ManifestResolver
    supplied_batches: Sequence[PushedBatch] = ()

    def read(self, context: ReadContext) -> BatchGenerator:
        spec, reads = context.contract.spec, []
        for file in self.files:
            manifest = self.manifests.select_manifest(file)
            delivery_context = get_manifest_extension().get_delivery_context(manifest, spec)
            stream = open_file_stream(file, context)
            read = start_read(file, stream, context.format_settings)
            read = yield from read_file_batches(file, stream, read, context.contract, delivery_context=delivery_context)
            if manifest and read.is_usable:
                read = replace(read, manifest=self.manifests.verify_manifest(manifest, file, read))
            # Timestamped after the read: a growing file may have records that were written since the start.
            reads.append(replace(read, ingested_at=max(context.current_time, timestamps.get_current_time())))
        for batch in self.supplied_batches:
            reads.append((yield from batch.read_content(batch.read, context)))
        return SourceOutput(reads)
