"""Fixtures: GnuPG keys."""

from readiness_tests.support.signing import empty_keyring, session_keyring, signing_keys  # noqa: F401
