"""The files of a release: a signed directory with a snapshot's records, contract and reports.

The paths are a published format (docs/inbound.md) that recipients depend on. It was defined for the bundled `inbound`
contract, for measurement data, and is the same for every dataset: `inbound/` is the subdirectory with the data and its
contract, whatever the dataset's name. `PTN_EXPORT` is that format's literal name for the root directory, not an
environment variable.
"""

import os
from pathlib import Path

from readiness.common.hashing import hash_file

DEFAULT_DIRECTORY = "PTN_EXPORT"  # Relative to the working directory. Used if the caller passes no `out`.
MANIFEST_FILE = "manifest.yaml"  # It lists the hash of every other file but the signature.
SIGNATURE_FILE = "SIGNATURE.asc"
CONTRACT_FILE = "inbound/contract.yaml"
SCHEMA_FILE = "inbound/schema.json"
DATA_FILE = "inbound/data/kept.parquet"  # The valid records, without repeats and conflicts.
REPORT_FILE = "reports/validate_report.json"
AUDIT_FILE = "reports/audit.jsonl"
CONTENT_FILES = (CONTRACT_FILE, SCHEMA_FILE, DATA_FILE, REPORT_FILE, AUDIT_FILE)


def hash_release_files(root: Path) -> dict[str, str | None]:
    """Return the SHA-256 of each file that the manifest must list. A link, pipe or device has none."""
    hashes: dict[str, str | None] = {}
    pending_directories = [root]
    while pending_directories:
        with os.scandir(pending_directories.pop()) as entries:
            for entry in entries:
                path = Path(entry.path)
                if entry.is_dir(follow_symlinks=False):
                    pending_directories.append(path)
                elif (name := path.relative_to(root).as_posix()) not in (MANIFEST_FILE, SIGNATURE_FILE):
                    hashes[name] = _hash_path(path) if entry.is_file(follow_symlinks=False) else None
    return dict(sorted(hashes.items()))


def _hash_path(path: Path) -> str:
    with path.open("rb") as file:
        return hash_file(file)
