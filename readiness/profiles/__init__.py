"""Profiles: the bundled contracts (a JSON Schema with validation rules), each with a generator of synthetic records.

A profile adds behaviour to the core through modules named `POINT_extension.py`, which `common.extensions` loads.
"""
