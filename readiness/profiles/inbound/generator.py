"""Generate synthetic optical measurements that pass all eight quality gates (G1 to G8) of `CONTRACT`.

A *delivery* is one day's data file with its manifest, a YAML file that states its checksum. Each record measures the
arrival time `T_arr` and phase `Phi` of light along a path with step lengths `d_ell`.
The order of the calls to `random` determines the output for a seed, so it must not change.
"""

import hashlib
import json
import math
import uuid
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from itertools import accumulate
from pathlib import Path
from random import Random
from typing import Any

import yaml

from readiness.common.output_files import write_text
from readiness.profiles.inbound.manifest_files import MANIFEST_NAME
from readiness.profiles.timing.generator import encode_compact_lines, format_utc_timestamp

_CONTRACT_VERSION = "2.1.0"
_SPEED_OF_LIGHT = 299_792_458.0  # m/s
_WAVELENGTH = 1.55e-6  # m
_COVARIANCE_KERNEL = {"name": "exponential", "length": 3.0}
# References to the specifications that the records follow: a document, its version and a section.
_CITATIONS = ("EFT.WP.Core.Equations v1.1:S20-1", '"EFT.WP.Core.Metrology v1.0" Ch.3 M10-2')

CONTRACT: dict[str, Any] = {
    "version": _CONTRACT_VERSION,
    "source": {"id": "bench-7", "mode": "file"},
    "schema": "schema.json",
    "units": {"lambda_ref": "m", "T_arr": "s"},
    "path": {"required": True, "delta_form": "factored", "max_step": 0.5},
    "quality_gates": ["G1", "G2", "G3", "G4", "G5", "G6", "G7", "G8"],
    "tau_calib": "24h",  # The maximum interval between a measurement and its calibration.
    "coverage": {"k": 2},  # The expanded uncertainty `U` is `k` times the standard uncertainty `u_c`.
    "cov_groups": {"thermal": {"kernel": _COVARIANCE_KERNEL}},
}
SCHEMA = {"title": "What the bench sends beyond the bundled schema", "type": "object", "required": ["instrument"]}


def write_contract(directory: Path, **overrides: Any) -> Path:
    """Write `CONTRACT` and `SCHEMA` to `directory`, and return it. `overrides` replace keys, and None removes one."""
    spec = {key: value for key, value in (CONTRACT | overrides).items() if value is not None}
    write_text(directory / "schema.json", json.dumps(SCHEMA, indent=2) + "\n")
    write_text(directory / "contract.yaml", yaml.safe_dump(spec, sort_keys=False, default_flow_style=None))
    return directory


def generate_records(seed: int, day: date, record_count: int) -> Iterator[dict[str, Any]]:
    """Yield `record_count` records in chronological order, spread over `day`."""
    random, midnight = Random(f"{seed} {day}"), datetime.combine(day, datetime.min.time(), UTC)
    for index in range(record_count):
        offset_seconds = 86_000 * (index + random.random()) / record_count
        yield _generate_record(random, midnight + timedelta(seconds=offset_seconds))


def make_manifest(content: bytes, day: date) -> dict[str, Any]:
    """Return the manifest of a data file that has this `content`."""
    return {
        "dataset_id": "bench-7",
        "version": _CONTRACT_VERSION,
        "created_at": f"{day}T23:59:00Z",
        "producer": "readiness demo",
        "see": list(_CITATIONS),
        "partition": str(day),
        "checksum": {"algo": "sha256", "value": hashlib.sha256(content).hexdigest()},
    }


def generate_delivery(seed: int, day: date, record_count: int) -> dict[str, bytes]:
    """Return the contents of the data file and of its manifest, by file name."""
    content = encode_compact_lines(generate_records(seed, day, record_count))
    return {"data.jsonl": content, MANIFEST_NAME: yaml.safe_dump(make_manifest(content, day), sort_keys=False).encode()}


def _generate_record(random: Random, start_time: datetime) -> dict[str, Any]:
    step_lengths = [round(random.uniform(0.1, 0.5), 4) for _ in range(random.randint(8, 16))]
    refractive_indices = [round(random.gauss(1.468, 0.0005), 6) for _ in step_lengths]
    optical_length = sum(index * step for index, step in zip(refractive_indices, step_lengths, strict=True))
    uncertainty = round(random.uniform(1e-12, 5e-12), 15)
    covariance = [
        [float(f"{uncertainty**2 * math.exp(-abs(row - column) / 3):.6g}") for column in range(3)] for row in range(3)
    ]
    return {
        "record_id": str(uuid.UUID(int=random.getrandbits(128), version=4)),
        "acq": {
            "ts_start": format_utc_timestamp(start_time),
            "ts_end": format_utc_timestamp(start_time + timedelta(seconds=random.uniform(0.1, 2))),
        },
        "path": {"gamma_ell": [round(position, 4) for position in accumulate(step_lengths)], "d_ell": step_lengths},
        "medium": {"n_eff_profile": refractive_indices},
        "ref": {"c_ref": _SPEED_OF_LIGHT, "lambda_ref": _WAVELENGTH},
        "obs": {"T_arr": optical_length / _SPEED_OF_LIGHT, "Phi": 2 * math.pi * optical_length / _WAVELENGTH},
        "instrument": {"id": f"interferometer-{random.randint(1, 3)}", "mode": "pulsed"},
        "quality": {"flags": [], "score_Q": round(random.uniform(0.8, 1), 3)},
        "clock_state": "locked",
        "calib": {"timestamp": format_utc_timestamp(start_time.replace(minute=0, second=0, microsecond=0))},
        "uncertainty": {
            "u_c": uncertainty,
            "U": 2 * uncertainty,
            "coverage": {"k": 2},
            "cov_group": "thermal",
            "kernel": dict(_COVARIANCE_KERNEL),
            "cov": covariance,
        },
        "see": list(_CITATIONS[: random.randint(1, 2)]),
        "references": [],
        "version": _CONTRACT_VERSION,
        "checksum": f"{random.getrandbits(256):064x}",
    }
