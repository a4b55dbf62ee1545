"""The declared requirements are the tested ones, and `make` finds the required Python."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

REPOSITORY = Path(__file__).parents[1]


def test_each_lower_bound_is_the_pinned_version():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    pins = (line.split("==") for line in (REPOSITORY / "constraints.txt").read_text().splitlines())
    pinned_versions = {canonicalize_name(name): Version(version) for name, version in pins}
    extras = [text for texts in project["optional-dependencies"].values() for text in texts]
    for requirement in map(Requirement, project["dependencies"] + extras):
        if requirement.name != "readiness":
            lower_bounds = [Version(clause.version) for clause in requirement.specifier if clause.operator == ">="]
            assert lower_bounds == [pinned_versions[canonicalize_name(requirement.name)]], requirement


def run_create_venv(tmp_path, **programs):
    """Run the script with a PATH that has only `programs`, and a `python3` of another version."""
    bin_directory = tmp_path / "bin"
    bin_directory.mkdir()
    (bin_directory / "python3").write_text("#!/bin/sh\necho 3.15\n")
    (bin_directory / "python3").chmod(0o755)
    for name, target in ({"bash": shutil.which("bash"), "dirname": shutil.which("dirname")} | programs).items():
        (bin_directory / name).symlink_to(target)
    environment = {"PATH": str(bin_directory), "HOME": str(tmp_path)}
    command = [REPOSITORY / "scripts/create-venv", tmp_path / "venv"]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_create_venv_finds_the_required_python_when_python3_is_another(tmp_path):
    assert run_create_venv(tmp_path, **{"python3.14": os.path.realpath(sys.executable)}).returncode == 0
    assert subprocess.check_output([tmp_path / "venv/bin/python", "-V"], text=True).startswith("Python 3.14.")


def test_create_venv_says_in_one_line_how_to_get_a_missing_python(tmp_path):
    result = run_create_venv(tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "uv python install 3.14" in result.stderr
