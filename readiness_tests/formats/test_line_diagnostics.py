"""The hint that a report gives for a line that is not JSON."""

import pytest

import readiness
from readiness.config.format_settings import DEFAULT_FORMAT_SETTINGS
from readiness.formats.jsonl.diagnostics import diagnose_line, diagnose_syntax
from readiness.scaffold.samples import infer_from_files
from readiness_tests.support.validation import make_contract

LINE = b'{"n":1}\n'
CRI_PREFIX = b"2026-09-01T12:00:00.123456789Z stdout F "


@pytest.mark.parametrize(
    ("line", "expected_cause"),
    [
        (b'{"secret":1},', "trailing comma"),
        (b'{"secret":1, }', "trailing comma"),
        (b'{"secret":[1,]}', "trailing comma"),
        (b"# secret", "a comment"),
        (b'{"secret":1} // note', "a comment"),
        (b'{"secret": /* note */ 1}', "a comment"),
        (b"```json", "Markdown code fence"),
        (CRI_PREFIX + b'{"secret":1}', "container runtime's prefix"),
        (b'2026-09-01T12:00:00Z stderr P {"secret":', "container runtime's prefix"),
        (b'web-1  | {"secret":1}', "--no-log-prefix"),
        (b'2026-09-01T12:00:00Z {"secret":1}', "a prefix"),
        (b'[pod/web-0/app] {"secret":1}', "a prefix"),
        ("{\u201csecret\u201d:1}".encode(), "curly quotes"),
        (b"{'secret':1}", "single quotes"),
        (b'{"secret":None}', "Python's"),
        (b"{secret:1}", "without quotes"),
        (b'{"secret":"C:\\data"}', "backslash"),
        (b'{"secret":"a\tb"}', "control character"),
        (b'{"secret":1}{"n":2}', "two JSON values"),
    ],
)
def test_hint_names_cause_and_quotes_no_content(line, expected_cause):
    hint = diagnose_line(line + b"\r\n")
    assert expected_cause in hint
    assert "secret" not in hint


def test_truncated_line_is_not_blamed_on_syntax():
    line = '{"url": "//a/#b", "s": "it\'s \u201cso\u201d, }\\\\ \\u00e9", "list": [1, {"n": null}, true]}'.encode()
    assert [length for length in range(len(line)) if diagnose_syntax(line[:length])] == []


@pytest.mark.parametrize(
    ("content", "expected_cause"),
    [
        (LINE + b'{"n":2},\n' + LINE, "trailing comma"),
        (b"# host, port\n# a, 1\n" + LINE, "a comment"),
        (b"```json\n" + LINE + b"```", "Markdown code fence"),
        (LINE + CRI_PREFIX + LINE, "container runtime's prefix"),
    ],
)
def test_report_and_init_give_hint(tmp_path, content, expected_cause):
    path = tmp_path / "a.jsonl"
    path.write_bytes(content)
    (source,) = readiness.check(path, contract=make_contract({})).stores
    assert expected_cause in source.hint
    assert any(
        expected_cause in note for note in infer_from_files([path], DEFAULT_FORMAT_SETTINGS, closed=False)[0].notes
    )
