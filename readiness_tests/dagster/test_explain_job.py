"""The Dagster job `explain_record`, which logs every occurrence of a record.

`workspace` is a temporary project with a clock that the test moves and one dataset, `events`, whose records have a
string `id` and an integer `n`. `deployment` runs the project's Dagster definitions in the test process, with one
partition for each day. In the job's output, a `copy` is one occurrence, `store` is its file, and `read` numbers the
attempt that read that file.
"""

from logging import WARNING

from readiness_tests.support.workspace import DAY, make_record


def test_explain_record_shows_read_line_hash_and_run(workspace, deployment):
    workspace.write_log(DAY, make_record("a"), make_record("<b>"))
    ingest_run, explain_run = deployment.materialize_day(table_names=["raw_reads"]), deployment.explain_record("<b>")
    (output,) = [event.step_output_data for event in explain_run.all_events if event.is_successful_output]
    (copy,) = [record.data for record in output.metadata["events copies"].records]
    assert (copy["store"], copy["line"], copy["read"]) == (f"logs/{DAY}.jsonl", 2, 1)
    (full_copy,) = output.metadata["events story"].data["copies"]
    assert full_copy["run_id"] == ingest_run.run_id
    assert full_copy["store_sha256"] == workspace.project.audit()[0]["inputs"][0]["sha256"]


def test_explain_record_warns_of_unknown_id_empty_id_and_unknown_dataset(workspace, deployment):
    def read_warnings(record_id, **config):
        run = deployment.explain_record(record_id, **config)
        assert run.success  # A failure would show a stack trace.
        return "".join(
            entry.user_message for entry in deployment.instance.all_logs(run.run_id) if entry.level == WARNING
        )

    workspace.write_log(DAY, make_record("a"))
    workspace.ingest()
    assert "no record with this id was found in events" in read_warnings("c")
    assert "set `id` in the launchpad" in read_warnings("")
    assert "`dataset` must be one of events" in read_warnings("a", dataset="other")
