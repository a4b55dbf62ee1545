"""Append batches to a followed file, and print the follower's mean working time for each, its shutdown included.

Usage: follower.py LOG NEW_LINES BATCH_SIZE, in a project's directory. The time is that of this process's CPU, since a
follower sleeps between polls.
"""

import sys
import time
from itertools import batched
from pathlib import Path

import readiness
from readiness.api.follower import Follower

log_path, lines_path, batch_size = sys.argv[1:]
batches = list(batched(Path(lines_path).read_bytes().splitlines(keepends=True), int(batch_size), strict=True))
commit_count, start_time = 0, 0.0


def append_next_batch(message: str) -> None:
    global commit_count, start_time
    start_time = start_time or time.process_time()  # The first message is that of the existing lines.
    if commit_count < len(batches):
        with Path(log_path).open("ab") as file:
            file.writelines(batches[commit_count])
    commit_count += 1


Follower(readiness.open()["events"], 0.05, append_next_batch, lambda: commit_count > len(batches)).follow_sources()
print(f"committed {len(batches)} batches in {(time.process_time() - start_time) / len(batches)}")
