"""The GnuPG fixtures, which a signed release of the demo's `inbound` dataset needs."""

from readiness_tests.support.signing import empty_keyring, session_keyring, signing_keys  # noqa: F401
