"""Ledgers store digests, so the digest inputs in these tests must never change.

A record's *digest* is the SHA-256 of its canonical JSON, by which duplicates are detected. A *ledger* is a project's
stored data. A line without a canonical form is hashed with a prefix byte: 0 for NaN or a duplicate key, and 1 for an
exceeded limit. `CONTRACTS` accept any record, reject every record, and declare typed fields.
"""

from hashlib import sha256

import pytest

from readiness_tests.support.validation import make_contract, make_object_schema, validate_record, validate_records

NUMBER_SCHEMA = {"type": "number"}
CONTRACTS = [
    make_contract({}),
    make_contract(False),
    make_contract(make_object_schema(v=NUMBER_SCHEMA, b=NUMBER_SCHEMA, a=NUMBER_SCHEMA)),
]


@pytest.mark.parametrize(
    ("source_text", "canonical_text"),
    [
        ("310", "310"),
        ("-0", "0"),
        ("18446744073709551616", "18446744073709551616"),
        ("310.00", "310.0"),
        ("3.1E2", "310.0"),
        ("-0.0", "-0.0"),
        ("0.10000000000000001", "0.1"),
        ("1e15", "1000000000000000.0"),
        ("1e16", "1e16"),
        ("1.5e+300", "1.5e300"),
        ("1e-5", "0.00001"),
        ("0.000001", "1e-6"),
        ("4.9e-324", "5e-324"),
        (r'"\u0041\/\u00e9\u2028\ud83d\ude00\u007f"', '"A/é\u2028\U0001f600\x7f"'),
        (r'"\u0022\u005c\u0008\u000c\u000a\u000d\u0009\u0000\u001F"', r'"\"\\\b\f\n\r\t\u0000\u001f"'),
        ("[ true , null ]", "[true,null]"),
        (r'{"\ud83d\ude00":1,"\uffff":2,"a":3,"B":4,"":5}', '{"":5,"B":4,"a":3,"\uffff":2,"\U0001f600":1}'),
    ],
)
def test_digest_is_sha256_of_canonical_form_under_every_contract(source_text, canonical_text):
    line = f' {{"v": {source_text}, "b": 2, "a": 1}}\r'.encode()
    expected = sha256(f'{{"a":1,"b":2,"v":{canonical_text}}}'.encode()).digest()
    for contract in CONTRACTS:
        # A BOM sends the line to the reference parser.
        assert [copy.digest for copy in validate_records(contract, [line, b"\xef\xbb\xbf" + line])] == [expected] * 2


@pytest.mark.parametrize(
    ("line", "digest_input"),
    [
        (rb'{"b":NaN,"a":"\ud800"}', b"\0" + rb'{"a": "\ud800", "b": NaN}'),
        (b'{"a":2,"a":1}', b"\0" + rb'{"a": {"\u0000": [1, 2]}}'),
        (b"[" * 300, b"\1" + b"[" * 300),
    ],
    ids=["not json", "duplicate key", "limit exceeded"],
)
def test_line_without_canonical_form_has_digest(line, digest_input):
    assert validate_record(CONTRACTS[0], line).digest == sha256(digest_input).digest()


def test_values_of_different_types_have_different_digests():
    values = [b"1", b"1.0", b"true", b'"1"', b"0", b"0.0", b"-0.0", b"null", b"[]", b"{}", b"NaN", b"Infinity"]
    lines = [b"{}", *(b'{"v":%b}' % value for value in values)]
    assert len({copy.digest for copy in validate_records(CONTRACTS[2], lines)}) == len(lines)
