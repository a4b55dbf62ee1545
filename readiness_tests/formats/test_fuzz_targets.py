"""Run the fuzz targets with fixed seeds. Each asserts that a parser agrees with a reference on random input."""

from random import Random

import pytest

from readiness_tests import fuzz


@pytest.mark.parametrize(
    "target", [fuzz.fuzz_line_splitting, fuzz.fuzz_line_parsing, fuzz.fuzz_field_paths, fuzz.fuzz_supplied_reads]
)
def test_parser_matches_reference_on_seeded_input(target):
    for seed in range(1000):
        target(Random(seed))
