"""The reference model and the product agree on which read gives a record its availability."""

from datetime import timedelta

from readiness_tests.reference_model.model_driver import FILE_DAYS, ModelDriver
from readiness_tests.reference_model.model_events import Record


def test_backdated_read_does_not_move_availability(workspace):
    driver = ModelDriver(workspace)
    record, first_timestamp = Record("a", 1000), workspace.get_time() - timedelta(hours=1)
    driver.supply_new_batch(FILE_DAYS[1], [record], first_timestamp)
    workspace.advance_clock(minutes=1)
    driver.supply_new_batch(FILE_DAYS[0], [record], first_timestamp - timedelta(hours=1))
    assert workspace.read_availability() == {record.id: first_timestamp}
    driver.check_rows()
    driver.check_history()


def test_availability_from_backdated_read_holds_after_commit_of_unavailable_copy(workspace):
    driver, start_time = ModelDriver(workspace), workspace.get_time()
    record = Record("a", 1000, written=start_time - timedelta(hours=2))
    for day, age_hours in zip(FILE_DAYS, (3, 1), strict=False):
        driver.supply_new_batch(day, [record], start_time - timedelta(hours=age_hours))
    first_commit_time = driver.model.commits[0].time
    assert workspace.read_availability(as_of=first_commit_time) == {record.id: start_time - timedelta(hours=1)}
    driver.check_rows(as_of_time=first_commit_time)
    driver.check_history()


def test_pushed_record_without_availability_expires_by_its_ingestion_time(workspace):
    driver = ModelDriver(workspace)
    driver.push_new_batch([Record("a", 1000, written=workspace.get_time() + timedelta(hours=1))], None)
    workspace.advance_clock(days=31)
    driver.expire()
    assert driver.check_report().counts.deleted == 1
