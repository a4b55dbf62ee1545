"""The cases that the model and its driver avoid: one exclusion for each expected failure in test_known_faults.py.

When a fault is fixed, delete its exclusion, move its scenario to test_regressions.py, and extend the model to the case.
"""


def exclude_return_across_migration(latest_read, reads, source_version):
    """Return the read that decides if a record is expired: the latest of `reads` under its `source_version`.

    That should be `latest_read`, even if its contract has another MAJOR version.
    """
    if source_version in (None, latest_read.commit.contract.major_version):
        return latest_read
    return next((read for read in reversed(reads) if read.commit.contract.major_version == source_version), latest_read)
