"""`init` makes a dataset for each family of file names, and adds datasets to an existing project."""

import pytest

import readiness
from readiness import SettingsError, UsageError
from readiness.scaffold import initialize_project

ORDER, CLICK = '{"order_id": 1, "cents": 5}\n', '{"url": "/"}\n'
SETTINGS = """\
datasets:
    orders:  # Hand-written.
        contract: timing
        files: logs/orders-{day}.jsonl
        start: 2026-09-01
        # end: 2026-12-31

# Where the ledger is.
storage: ledger"""


def initialize_from_files(directory, contents_by_name):
    for name, content in contents_by_name.items():
        (directory / "logs" / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / "logs" / name).write_text(content)
    return " ".join(initialize_project(directory, [directory / "logs"], None, closed=False))


def get_patterns(directory):
    return {name: dataset.settings.files for name, dataset in readiness.open(directory).items()}


@pytest.mark.parametrize(
    ("contents_by_name", "expected_patterns"),
    [
        (
            {"orders-2026-09-01.jsonl": ORDER, "orders-2026-09-02.jsonl": ORDER, "clicks_20260901_7.jsonl": CLICK},
            {"orders": "logs/orders-{day}.jsonl", "clicks": "logs/clicks_{day:%Y%m%d}_*.jsonl"},
        ),
        (
            {"orders/2026-09-01.jsonl": ORDER, "app.log": CLICK, "app.log.1": CLICK, "README.md": "# Logs\n"},
            {"orders": "logs/orders/{day}.jsonl", "app": "logs/app.log*"},
        ),
        (
            {"eu/events.jsonl": ORDER, "us/events.jsonl": CLICK},
            {"events": "logs/eu/events.jsonl*", "events_2": "logs/us/events.jsonl*"},
        ),
        (
            {"eu-orders.jsonl": ORDER, "us-orders.jsonl": ORDER, "clicks.jsonl": CLICK},
            {"orders": "logs/*-orders.jsonl*", "clicks": "logs/clicks.jsonl*"},
        ),
        (  # One pattern for the families with the same fields would match the third too.
            {"eu.jsonl": ORDER, "us.jsonl": ORDER, "clicks.jsonl": CLICK},
            {name: f"logs/{name}.jsonl*" for name in ("eu", "us", "clicks")},
        ),
    ],
)
def test_each_family_becomes_a_dataset(tmp_path, contents_by_name, expected_patterns):
    initialize_from_files(tmp_path, contents_by_name)
    assert get_patterns(tmp_path) == expected_patterns


def test_family_without_records_is_named_and_left_out(tmp_path):
    notes = initialize_from_files(tmp_path, {"orders.jsonl": ORDER, "clicks.jsonl": ""})
    assert list(get_patterns(tmp_path)) == ["orders"]
    assert f"No dataset for {tmp_path}/logs/clicks.jsonl" in notes


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("settings_text", [SETTINGS, SETTINGS.partition("\n\n")[0]])
def test_new_family_is_added_and_existing_text_is_preserved(tmp_path, newline, settings_text):
    settings_path = tmp_path / "readiness.yaml"
    settings_path.write_text(settings_text, newline=newline)
    notes = initialize_from_files(tmp_path, {"orders-2026-09-01.jsonl": ORDER, "clicks-2026-09-01.jsonl": CLICK})
    assert "`orders` already reads 1 sample file" in notes
    assert readiness.open(tmp_path)["clicks"].ingest().counts.kept == 1
    new_text, (head, _, tail) = settings_path.read_text(), settings_text.partition("\n\n")
    assert new_text.startswith(f"{head}\n    clicks:\n")
    assert new_text.endswith(tail)
    assert settings_path.read_bytes().count(newline.encode()) == new_text.count("\n")


@pytest.mark.parametrize(
    ("settings_text", "expected_error"),
    [
        ("datasets: {orders: {contract: timing}}\n", UsageError),
        ("datasets:\n  orders: {contract: timing, publish: logs}\n", SettingsError),
    ],
)
def test_project_that_cannot_be_extended_is_unchanged(tmp_path, settings_text, expected_error):
    (tmp_path / "readiness.yaml").write_text(settings_text)
    with pytest.raises(expected_error):
        initialize_from_files(tmp_path, {"clicks.jsonl": CLICK})
    assert (tmp_path / "readiness.yaml").read_text() == settings_text
    assert not list(tmp_path.glob("contracts/*/*"))
