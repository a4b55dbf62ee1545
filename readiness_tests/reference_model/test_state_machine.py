"""Random histories against the reference model.

By default, one fixed seed runs on each database. Environment variables select the long test instead, which has longer
histories and compares more snapshots after each operation. Its odd seeds have no `quarantine`.

    READINESS_TEST_MODEL_RUNS=N      N random seeds, each on both databases
    READINESS_TEST_MODEL_SEED=SEED   one seed of the long test

The operations of a seed depend on whether READINESS_TEST_REDIS is set.
"""

import os
import random
import uuid

import pytest

from readiness_tests.reference_model.random_driver import OPERATIONS, RandomDriver
from readiness_tests.support.workspace import Workspace

SQLITE_SEED, POSTGRESQL_SEED = 1, 2
# A full history on both databases exceeds the CPU budget of CI, so each operation runs on one of them.
POSTGRESQL_OPERATIONS = {
    "accept_clock_after_future_commits",
    "add_stream_entries",
    "commit_tolerate_edit",
    "compress_file",
    "delete_file",
    "erase_by_content",
    "push_lines_with_key",
    "push_lines_without_key",
    "reingest_unchanged_range",
    "repeat_push_with_key",
    "repeat_push_without_key",
    "rewrite_file_with_add",
    "rotate_file",
    "withdraw_read",
}
LONG_OPERATION_COUNT, LONG_SAMPLE_COUNT = 60, 6
RUN_COUNT = int(os.environ.get("READINESS_TEST_MODEL_RUNS") or 0)
REPLAY_SEED = os.environ.get("READINESS_TEST_MODEL_SEED")


@pytest.fixture
def stream():
    """Yield a Redis client and the `stream` setting, or None if READINESS_TEST_REDIS is not set."""
    if not (url := os.environ.get("READINESS_TEST_REDIS")):
        yield None
        return
    import redis

    key = f"test-{uuid.uuid4().hex}"
    with redis.Redis.from_url(url) as client:
        yield client, {"url": url, "key": key}
        client.delete(key)


if RUN_COUNT or REPLAY_SEED:
    # The seed is drawn inside the test, because pytest-xdist requires the same test ids in each worker.
    @pytest.mark.parametrize("run_index", range(1 if REPLAY_SEED else RUN_COUNT))
    def test_long_history_matches_model(any_workspace, stream, run_index):
        seed = int(REPLAY_SEED) if REPLAY_SEED else random.SystemRandom().randrange(2**32)
        print(f"READINESS_TEST_MODEL_SEED={seed}")
        driver = RandomDriver(
            any_workspace, seed, stream=stream, has_quarantine=seed % 2 == 0, sample_count=LONG_SAMPLE_COUNT
        )
        driver.run_history(LONG_OPERATION_COUNT)

else:

    def test_history_matches_model_on_sqlite(workspace):
        driver = RandomDriver(workspace, SQLITE_SEED, operation_names=OPERATIONS.keys() - POSTGRESQL_OPERATIONS)
        driver.run_history()
        assert {"compact", "repair"} <= set(driver.commit_actions)

    def test_history_without_quarantine_matches_model_on_postgresql(tmp_path, new_postgres, stream):
        workspace = Workspace(tmp_path / "project", database=new_postgres())
        driver = RandomDriver(
            workspace, POSTGRESQL_SEED, operation_names=POSTGRESQL_OPERATIONS, stream=stream, has_quarantine=False
        )
        driver.run_history()
        assert {"clock", "settings"} <= set(driver.commit_actions)
