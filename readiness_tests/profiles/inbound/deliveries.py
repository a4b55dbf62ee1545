"""Helpers for tests of the `inbound` profile.

`inbound` is the bundled contract for physical measurements, and its *quality gates* are the checks G1 to G8. A
*delivery* is a data file with its *manifest*, a YAML file that states the file's checksum, version and time window. A
`Workspace` is a temporary project with one dataset, `events`, and a clock that the test moves. A check's `seen` is its
message.
"""

from datetime import date

import yaml

import readiness
from readiness.profiles.inbound import generator
from readiness_tests.support.workspace import DAY, Workspace, encode_lines


def make_records(day=DAY, record_count=10, seed=1):
    """Return records that pass all eight quality gates."""
    return list(generator.generate_records(seed, date.fromisoformat(day), record_count))


def update_record(record, **changes):
    """Modify `record` in place, and return it. The key `path__d_ell` means `path.d_ell`, and `...` deletes a field."""
    for field_path, value in changes.items():
        *parent_keys, key = field_path.split("__")
        parent = record
        for parent_key in parent_keys:
            parent = parent[parent_key]
        if value is ...:
            del parent[key]
        else:
            parent[key] = value
    return record


def write_manifest(path, content, day=DAY, **overrides):
    """Write the manifest of a data file with this `content`, and return `path`. An override of None removes a key."""
    manifest = generator.make_manifest(content, date.fromisoformat(day)) | overrides
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump({key: value for key, value in manifest.items() if value is not None}))
    return path


def get_gate_results(report):
    return {check.id: check.result for check in report.checks if check.id.startswith("G")}


def list_failed_gates(report):
    return [gate for gate, result in get_gate_results(report).items() if result == "fail"]


def get_gate_message(report, gate):
    return next(check.seen for check in report.checks if check.id == gate)


def get_audited_manifest(workspace):
    """Return the manifest verification of the first input of the latest audit entry."""
    return workspace.project.audit()[-1]["inputs"][0]["manifest"]


class InboundWorkspace(Workspace):
    """A workspace whose dataset `events` has the generator's contract, and one directory for each day's delivery."""

    def write_contract(self, **overrides):
        generator.write_contract(self.directory / "contract", **overrides)
        if (self.directory / "readiness.yaml").exists():
            self.reopen()

    def write_settings(self, **dataset_settings):
        super().write_settings(**{"files": "logs/{day}/*"} | dataset_settings)

    def write_delivery(self, records=None, day=DAY, **manifest_overrides):
        """Write the data file and the manifest of `day`, and return the manifest's path."""
        content = encode_lines(*(make_records(day) if records is None else records))
        self.write_log(f"{day}/data.jsonl", content)
        return write_manifest(self.get_log_path(f"{day}/manifest.yaml"), content, day, **manifest_overrides)

    def check_delivery(self, day=DAY, **options):
        return readiness.check(self.get_log_path(f"{day}/data.jsonl"), contract=self.events.contract, **options)
