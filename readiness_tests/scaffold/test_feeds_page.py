"""The examples and recipes of docs/feeds.md run, and give the rows that the page describes."""

import csv
import shlex
from collections import Counter
from contextlib import chdir

import duckdb
import yaml
from typer.testing import CliRunner

import readiness
from readiness.cli.app import app
from readiness_tests.support.docs_pages import get_code_blocks, run_page


def test_feeds_page_runs(tmp_path):
    with chdir(run_page("feeds", tmp_path)):
        with (tmp_path / "orders-then.csv").open(encoding="utf-8-sig") as file:
            assert Counter(row["status"] for row in csv.DictReader(file)) == {"paid": 15, "placed": 15}
        assert readiness.open()["admissions"].report().counts.kept == 18

        ((_, pytest_recipe),) = get_code_blocks("feeds", "python")
        exec(pytest_recipe, namespace := {})
        namespace["test_orders_meet_the_contract"]()

        settings_path = tmp_path / "readiness.yaml"
        settings_path.write_text(settings_path.read_text().replace("# publish:", "publish:"))
        ((_, crontab),) = get_code_blocks("feeds", "text")
        arguments = shlex.split(crontab.replace("/srv/feeds", ".").replace("yesterday", "2026-09-01"))[6:]
        assert CliRunner().invoke(app, arguments).exit_code == 0

        (dbt_sources,) = [text for _, text in get_code_blocks("feeds", "yaml") if "external_location" in text]
        location = yaml.safe_load(dbt_sources)["sources"][0]["tables"][0]["config"]["meta"]["external_location"]
        status_counts = duckdb.connect().sql(f"select status, count(*) from {location} group by all").fetchall()
        assert dict(status_counts) == {"shipped": 10, "paid": 5, "placed": 15}
