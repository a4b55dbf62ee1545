# Every version of this contract, oldest first. See readiness/contract/bundled_base.py.
- {version: 1.0.0, rule_count: 16, sha256: 655036b0dc95a024dae167b7670bb6047418fb0449285a70a410e9a61c3a70c4}
- {version: 2.0.0, rule_count: 23, sha256: 67e4d4fa0083a71447ffe6e3983cde342804548eb29180abc14b23a812c4bd2e}
