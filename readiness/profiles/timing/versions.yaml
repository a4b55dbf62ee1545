# Every version of this contract, oldest first. See readiness/contract/bundled_base.py.
- {version: 0.1.0, rule_count: 24, sha256: 1d862d12934b92cc57373968137415ad9bbe175e8e99e296b3c8456a3269b3e6}
- {version: 1.0.0, rule_count: 24, sha256: fbff639a0ebe4debd30142a2cd9a4bc4ffb66274d02070311640dbe766559010}
