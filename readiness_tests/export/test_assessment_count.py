"""A sync assesses the anomalies of all days once, however many days have changed."""

from unittest.mock import Mock

import pytest
from msgspec.structs import replace

from readiness.export import alert_sink, publish_sink
from readiness.export.publish_cursors import get_current_location, load_location
from readiness.query.day_assessor import assess_all_days
from readiness_tests.export.partitioned_outputs import ingest_two_days
from readiness_tests.support.workspace import NEXT_DAY


@pytest.fixture
def assess_spy(monkeypatch):
    spy = Mock(wraps=assess_all_days)
    for module in (alert_sink, publish_sink):
        monkeypatch.setattr(module, "assess_all_days", spy)
    return spy


def test_alerts_for_several_days_share_one_assessment(workspace, webhook_server, assess_spy):
    workspace.write_settings(end=NEXT_DAY, alert={"webhook": webhook_server.url})
    workspace.events.ingest()
    assert (len(webhook_server.accepted_alerts), assess_spy.call_count) == (2, 1)


def test_days_with_changed_anomalies_share_one_assessment(workspace, assess_spy):
    ingest_two_days(workspace)
    repository = workspace.events.context.repository
    with repository.lock_catalog() as catalog:
        cursors = load_location(repository, catalog, get_current_location(repository))
        for day, published in list(cursors.days.items()):
            cursors.save_day(catalog, day, replace(published, anomaly_signature="outdated"))
    assess_spy.reset_mock()
    publish_sink.PublishSink(repository).sync_commits()
    with repository.read_catalog() as catalog:
        days = load_location(repository, catalog, cursors.location).days
    assert [published.anomaly_signature for published in days.values()] == ["", ""]
    assert assess_spy.call_count == 1
