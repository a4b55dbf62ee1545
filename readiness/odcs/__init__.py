"""Conversion between contracts and the Open Data Contract Standard (ODCS).

An export states each fact once: in a standard key if there is one, and otherwise in the custom property `readiness`.
An import therefore follows an edit to a standard key, because no copy of it exists.
"""
