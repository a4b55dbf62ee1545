"""Damage the stored files of a workspace on a local disk."""


def list_stored_files(workspace, kind, day=None):
    """Return the paths of the files that are in use, oldest first."""
    with workspace.events.context.repository.read_catalog() as catalog:
        files = [file for file in catalog.list_files(kind) if day in (None, str(file.day))]
    return [workspace.directory / ".readiness" / file.path for file in files]


def flip_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 3] ^= 1
    path.write_bytes(content)
