datasets:
  events:
    contract: contracts/events
    files: logs/{day}.jsonl
    start: '2026-09-01'
    end: '2026-09-04'
    retain: 36500d
    quarantine: 36500d
    tolerate:
      lines_open: 0.5
    publish: published
  queue:
    contract: contracts/queue
    stream:
      url: ${FIXTURE_REDIS_URL}
      key: format-1-fixture
  inbound:
    contract: contracts/inbound
    files: deliveries/{day}/*.jsonl
    start: '2026-09-01'
    end: '2026-09-01'
    provenance: synthetic
