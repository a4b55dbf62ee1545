"""The sinks that a dataset's settings can enable, in the order in which they are synced.

A *sink* is an external system that is kept up to date with a dataset's commits.
"""

from readiness.export.alert_sink import AlertSink
from readiness.export.publish_sink import PublishSink
from readiness.export.sink import Sink

SINK_TYPES: list[type[Sink]] = [PublishSink, AlertSink]
