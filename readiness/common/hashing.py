"""SHA-256 of a file's content."""

import hashlib
from io import Reader

_READ_SIZE_BYTES = 4 << 20  # Larger than that of `hashlib.file_digest`, because each read from S3 is one request.


def hash_file(file: Reader[bytes]) -> str:
    sha256 = hashlib.sha256()
    while data := file.read(_READ_SIZE_BYTES):
        sha256.update(data)
    return sha256.hexdigest()
