"""Fail the Nth file or database write of a block, as a full disk, a lost connection or a crash would.

A write is counted only if its failure can have a new result: each that changes what is stored, and the first of the
others from each call stack, since the stack decides how an error is handled.
"""

import errno
import itertools
import os
import re
import shutil
import traceback
from contextlib import contextmanager
from pathlib import Path

import pyarrow.fs
import pyarrow.parquet as pq
from sqlalchemy.engine.default import DefaultDialect

from readiness.storage.object_store import S3ObjectStore

# A failure here must roll back all earlier statements of the transaction.
LAST_STATEMENT_PATTERN = re.compile("INSERT INTO (audit|progress)|UPDATE ledger")


class SimulatedCrashError(BaseException):
    """Stands for SIGKILL: no handler catches it, and every later write fails too."""


def make_disk_full_error(*_):
    return OSError(errno.ENOSPC, "No space left on device")


def make_connection_error(dialect, *_):
    return dialect.loaded_dbapi.OperationalError("the connection was lost")


@contextmanager
def inject_write_failure(monkeypatch, write_index, is_crash, *, includes_files=True):
    """Fail the file or database write at `write_index`. Yield a list of the names of the functions that failed."""
    write_counter, failed_functions, seen_stacks = itertools.count(), [], set()
    original_rmtree = shutil.rmtree

    def is_new_stack(*_):
        stack = tuple((frame.f_code, line) for frame, line in traceback.walk_stack(None))
        is_new = stack not in seen_stacks
        seen_stacks.add(stack)
        return is_new

    def is_counted_statement(dialect, cursor, statement, *_):
        is_write = not statement.lower().lstrip().startswith(("select", "pragma", "show"))
        return LAST_STATEMENT_PATTERN.match(statement) or (is_write and not is_crash and is_new_stack())

    def patch_function(owner, name, make_error, is_counted=lambda *_: True):
        original_function = getattr(owner, name)

        def call_or_fail(*arguments, **options):
            if (failed_functions and is_crash) or (is_counted(*arguments) and next(write_counter) == write_index):
                failed_functions.append(name)
                raise SimulatedCrashError if is_crash else make_error(*arguments)
            return original_function(*arguments, **options)

        patch.setattr(owner, name, call_or_fail)

    def remove_tree_unless_crashed(*arguments, **options):
        if not failed_functions:
            original_rmtree(*arguments, **options)

    with monkeypatch.context() as patch:
        if includes_files:
            for owner, name, is_counted in (
                (os, "fsync", lambda _: not is_crash and is_new_stack()),
                (pq.ParquetWriter, "write_table", is_new_stack),
                (Path, "unlink", lambda path: path.suffix == ".parquet"),
            ):
                patch_function(owner, name, make_disk_full_error, is_counted)
            uploads_and_deletions = (pyarrow.fs, "copy_files"), (S3ObjectStore, "delete_file")
            for owner, name in ((os, "replace"), (Path, "write_bytes"), *uploads_and_deletions):
                patch_function(owner, name, make_disk_full_error)
        if is_crash:
            patch.setattr(shutil, "rmtree", remove_tree_unless_crashed)
        for name in ("do_execute", "do_executemany"):
            patch_function(DefaultDialect, name, make_connection_error, is_counted_statement)
        yield failed_functions
