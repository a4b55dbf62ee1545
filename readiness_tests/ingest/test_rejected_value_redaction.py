"""Without a quarantine, no value of a rejected line is printed or stored. Those values contain the marker `MARK`.

A *quarantine* is the optional store of rejected lines. `postgres_workspace` is a temporary project on PostgreSQL, whose
records have a string `id`, an integer `n`, an optional timestamp `at` and no unlisted keys. Only the first record below
is valid.
"""

from readiness_tests.maintenance.stored_data import read_stored_data
from readiness_tests.support.workspace import DAY, NEXT_DAY, make_record, read_all_stored_bytes


def contains_marker(content):
    return b"MARK" in content.replace(b"SYNTH-MARK", b"")  # Reports list the code RD-W-SYNTH-MARK.


def test_rejected_values_are_neither_printed_nor_stored(postgres_workspace):
    workspace = postgres_workspace
    workspace.write_settings(publish="published")
    workspace.write_log(
        DAY,
        make_record("a"),
        make_record("a", "MARK"),
        make_record("b", MARK=1),
        make_record("c", at="MARK"),
        make_record(["MARK"]),
        b'"MARK"\n',
        b'{"MARK\n',
        b'{"id": "d", "n": 1, "note": "MARK", "note": "MARK2"}\n',
        b'{"id": "e", "n": NaN, "MARK": "\\ud800"}\n',
        b'{"MARK":' * 100 + b"\n",
    )
    workspace.write_log(NEXT_DAY, b"MARK,MARK\nMARK,MARK\n")
    output_directory = workspace.directory / "out"
    rejected_path = output_directory / "rejected.jsonl"
    commands = [
        ["ingest"],
        ["report", "--json", "--html", output_directory / "report.html", "--rejected", rejected_path],
        ["explain", "a"],
        ["audit"],
    ]
    processes = [workspace.run_cli(*command) for command in commands]
    assert [process.returncode for process in processes] == [1, 1, 0, 0]
    assert len(rejected_path.read_text().splitlines()) == 8
    assert not any(contains_marker((process.stdout + process.stderr).encode()) for process in processes)
    assert not contains_marker(read_stored_data(workspace) + read_all_stored_bytes(output_directory))
