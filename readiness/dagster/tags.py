"""The tags and keys that this package sets. They are stored in users' Dagster instances, so their spelling is fixed.

The *ledger* is the project's store: a SQL catalog and Parquet files. A *refresh* materializes a day (a partition) from
it. A day's *version* is the last commit that affected it, whether it is *pending* (still open for data), and a hash
of its anomalies.
"""

from readiness.api.inspector import DayVersion

# On a run: do not ingest, and derive even `raw_reads` from the ledger.
LEDGER_ONLY_TAG = "readiness/ledger_only"
# On a run that the sensor requested: the dataset, day and day version. All attempts at one refresh share it.
REFRESH_ID_TAG = "readiness/refresh"
# In a materialization's metadata: the version of the day that it shows. The sensor compares it with the ledger's.
# It is not a tag, because all partitions of one run share their tags.
DAY_VERSION_KEY = "day_version"


def format_day_version(version: DayVersion) -> str:
    suffix = "pending" if version.is_pending else version.assessment_hash
    return f"{version.commit}-{suffix}" if suffix else str(version.commit)
