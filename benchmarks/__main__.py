"""Print benchmark results as Markdown tables. `make bench` compares with the peers, and `ARGS=all` runs every group."""

import argparse
import os
import platform
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import anomalies, comparison, feeds, growth, history, joins, monitoring, throughput
from benchmarks.inputs import TIMING_RECORDS, DayInput
from benchmarks.jobs import BenchmarkContext
from benchmarks.measurement import TABLE_HEADER

# Each function takes a `BenchmarkContext` and yields table rows.
TIMING_GROUPS = {
    "start": throughput.measure_small_ingests,
    "forms": throughput.measure_input_variants,
    "memory": throughput.measure_memory_growth,
    "formats": feeds.measure_formats,
    "updates": feeds.measure_updates,
    "feed_memory": feeds.measure_memory_growth,
    "reading_again": history.measure_reingest,
    "recurring": growth.measure_recurring_records,
    "repeats": growth.measure_repeated_records,
    "small_commits": growth.measure_small_commits,
    "follower": growth.measure_publishing_follower,
    "delta": growth.measure_delta_publishing,
    "many_ids": growth.measure_many_ids,
    "many_copies": growth.measure_explain_many_copies,
    "long_history": growth.measure_report_after_history,
    "large_history": history.measure_large_history,
    "hourly_year": history.measure_hourly_history,
    "join": joins.measure_join_against_feast,
    "join_growth": joins.measure_join_growth,
    "tasks": joins.measure_tasks,
    "gates": throughput.measure_quality_gates,
    "http": throughput.measure_http_requests,
    "interfaces": throughput.measure_interfaces,
    "monitoring": monitoring.measure_monitoring,
}
# Each function yields a whole table, with its header.
TABLE_GROUPS = {
    "headline": comparison.compare_with_peers,
    "anomalies": anomalies.measure_simulated_feeds,
    "flights": anomalies.measure_flights,
}
GROUPS = TIMING_GROUPS | TABLE_GROUPS

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("groups", nargs="*", default=["headline"], metavar="GROUP", help=", ".join(["all", *GROUPS]))
parser.add_argument("--repeats", type=int, default=3, help="runs of each job; the median is reported")
parser.add_argument("--scale", type=float, default=1, help="multiplies the large inputs; 0.01 is a quick trial")
parser.add_argument("--seed", type=int, default=1, help="selects the simulated feeds of the group `anomalies`")
parser.add_argument("--work", type=Path, help="directory that caches inputs and ledgers for the next run")
parser.add_argument("--shared", type=Path, default="../shared", help="directory with outside/events/{zeek,dbt}")
options = parser.parse_args()
if unknown_groups := set(options.groups) - {"all", *GROUPS}:
    parser.error(f"unknown group: {min(unknown_groups)}")

with TemporaryDirectory(prefix="readiness-bench-") as temporary_directory:
    work_directory = (options.work or Path(temporary_directory)).resolve()
    context = BenchmarkContext(work_directory, options.shared.resolve(), options.repeats, options.scale, options.seed)
    context.make_ingest_job(DayInput(TIMING_RECORDS, 1000)).run()  # Warm up, so that no timed job compiles bytecode.
    print(f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, Python {platform.python_version()}")
    group_names = sorted(GROUPS if "all" in options.groups else options.groups, key=lambda name: name in TABLE_GROUPS)
    if group_names[0] in TIMING_GROUPS:
        print(f"\n{TABLE_HEADER}")
    for group_name in group_names:
        if group_name in TABLE_GROUPS:
            print()
        try:
            for row in GROUPS[group_name](context):
                print(row, flush=True)
        except FileNotFoundError as error:
            print(f"| {group_name}: left out, for lack of {error.filename or error} |")
