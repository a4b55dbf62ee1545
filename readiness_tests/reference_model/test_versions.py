"""Random histories of retries, updates and changes of identity against the reference model.

The environment variables of test_state_machine.py select a long test here too.
"""

import os
import random

import pytest

from readiness_tests.reference_model.model_events import Identity
from readiness_tests.reference_model.version_driver import IDENTITIES, VersionDriver

OPERATION_WEIGHTS = {
    "append_to_file": 3,
    "add_file": 2,
    "rewrite_file": 2,
    "append_future_record": 1,
    "supply_backdated_read": 2,
    "supply_read_without_timestamp": 0.5,
    "push_lines": 1,
    "withdraw_read": 2,
    "restore_read": 1,
    "erase_record": 0.5,
    "loosen_contract": 0.5,
    "change_identity": 1,
}
LONG_OPERATION_COUNT = 14
RUN_COUNT = int(os.environ.get("READINESS_TEST_MODEL_RUNS") or 0)
REPLAY_SEED = os.environ.get("READINESS_TEST_MODEL_SEED")

if RUN_COUNT or REPLAY_SEED:

    @pytest.mark.parametrize("run_index", range(1 if REPLAY_SEED else RUN_COUNT))
    def test_long_history_matches_model(workspace, run_index):
        seed = int(REPLAY_SEED) if REPLAY_SEED else random.SystemRandom().randrange(2**32)
        print(f"READINESS_TEST_MODEL_SEED={seed}")
        generator = random.Random(seed)
        names = generator.choices(list(OPERATION_WEIGHTS), list(OPERATION_WEIGHTS.values()), k=LONG_OPERATION_COUNT)
        identity = generator.choice([identity for identity in IDENTITIES if identity.has_duplicates])
        VersionDriver(workspace, seed, identity).run_history([*names, "expire_older_half", "withdraw_read"])

else:

    @pytest.mark.parametrize(
        ("seed", "identity", "operation_names"),
        [
            (1, Identity("id", True, "revision"), "withdraw_read change_identity"),
            (2, Identity("id", True, "arrival"), "supply_backdated_read expire_older_half"),
        ],
    )
    @pytest.mark.extended_with(2)
    def test_history_matches_model(workspace, seed, identity, operation_names):
        VersionDriver(workspace, seed, identity).run_history(operation_names.split())
