"""The kinds of input that a dataset's settings can name, in the order in which an ingest reads them."""

from readiness.sources.base import Source
from readiness.sources.files import FileSource
from readiness.sources.redis_stream import RedisStreamSource

SOURCE_TYPES: list[type[Source]] = [FileSource, RedisStreamSource]
