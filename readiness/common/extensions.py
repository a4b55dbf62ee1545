"""The registry through which a bundled profile extends the core, which never imports a profile by name.

A *profile* is a package under `profiles/` with a bundled contract (a schema and rules for records) and its own code.
"""

from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

PROFILES_DIRECTORY = Path(__file__).parent.parent / "profiles"


@cache
def load_extensions(extension_point: str) -> list[Any]:
    """Return the `EXTENSION` object of each module `profiles/*/{extension_point}_extension.py`.

    The protocol of these objects is declared in the `extension.py` of the package that calls them.
    """
    paths = sorted(PROFILES_DIRECTORY.glob(f"*/{extension_point}_extension.py"))
    return [import_module(f"readiness.profiles.{path.parent.name}.{path.stem}").EXTENSION for path in paths]
