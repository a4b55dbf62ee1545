"""The names of manifests and signatures, and their locations relative to a data file.

A *manifest* is a YAML file in which a producer states a data file's checksum, version and time window. A *companion
file* is a manifest or its detached OpenPGP signature.
"""

import glob
import posixpath
import re
from collections.abc import Iterable
from pathlib import Path

from readiness.sources.source_file import ListFiles, SourceFile

MANIFEST_NAME = "manifest.yaml"
SIGNATURE_NAME = "SIGNATURE.asc"
_SIGNATURE_SUFFIXES = (".asc", ".sig")
_COMPANION_NAME_PATTERN = re.compile(rf"(.*\.)?{re.escape(MANIFEST_NAME)}(\.asc|\.sig)?|{re.escape(SIGNATURE_NAME)}")


def is_companion_file(name: str) -> bool:
    return bool(_COMPANION_NAME_PATTERN.fullmatch(posixpath.basename(name)))


def get_directory_prefix(name: str) -> str:
    """Return the part of a path or an S3 URL before its last segment, with the slash."""
    return name.removesuffix(posixpath.basename(name))


def list_companion_files(files: Iterable[SourceFile], list_files: ListFiles) -> list[SourceFile]:
    """Return the manifests and signatures in the directories of `files`."""
    prefixes = sorted({glob.escape(get_directory_prefix(file.name)) for file in files})
    return [
        companion
        for prefix in prefixes
        for name_glob in (f"*{MANIFEST_NAME}*", SIGNATURE_NAME)
        for companion in list_files(prefix + name_glob)
    ]


def list_manifest_names(file: SourceFile) -> list[str]:
    """Return the possible manifests of a data file in order of precedence: its own, and then its directory's."""
    stems = (file.name, file.uncompressed_name, posixpath.splitext(file.uncompressed_name)[0])
    return [*(f"{stem}.{MANIFEST_NAME}" for stem in stems), get_directory_prefix(file.name) + MANIFEST_NAME]


def list_signature_names(manifest_name: str) -> list[str]:
    names = [manifest_name + suffix for suffix in _SIGNATURE_SUFFIXES]
    if posixpath.basename(manifest_name) == MANIFEST_NAME:  # As in a release.
        names.append(get_directory_prefix(manifest_name) + SIGNATURE_NAME)
    return names


def list_manifest_with_signatures(manifest_file: Path) -> list[SourceFile]:
    signature_files = filter(Path.exists, map(Path, list_signature_names(str(manifest_file))))
    return [SourceFile.from_path(path) for path in (manifest_file, *signature_files)]
