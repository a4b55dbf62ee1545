# Each case starts from twelve copies of `record`, each with a distinct id and minute, in two supplied reads of six
# that are declared synthetic. It has a `name`, and applies one change, which `change` describes:
#   set, delete, repeat   edit the first record; a path is dot-separated, with an index for a list item
#   bury                  replaces a value with a long string, nested at the given depth
#   twin                  adds a copy of the first record, with these edits, to the second read; run in both orders
#   ids, order            assign these ids to the first records; reorder the records
#   first_read            sets keys of the first read
#   more_reads            adds reads; `records` lists record indexes, which `move` removes from the original reads
record:
  schema: fs.telemetry.request.v0
  scope: server_request
  request_id: ""
  event_time_utc: ""
  record_assembled_at_utc: ""
  truncated: false
  clock: {durations: hrtime_monotonic, wall: system_utc, budget_clock_skew_ms: 0.4, pre_script_wall_ms: 2.1}
  request: {action: briefing, channel_hint: none, purpose: standard}
  stages:
    - {stage: idents_resolved, at_ms: 12.5}
    - {stage: endpoints_fetched, at_ms: 640}
    - {stage: response_built, at_ms: 1190.25}
  cache:
    - {source: noaa.metar, ttl_s: 300, hit: false, at_ms: 310.0}
  fetch_groups:
    - seq: 0
      start_ms: 320.0
      n_urls: 3
      retry_allowed: true
      retry_pass: false
      cap_ms: 8000
      budget_left_before_ms: 14680.0
      skipped_for_budget: false
      end_ms: 620.5
      dur_ms: 300.5
      sources:
        other: {n: 1, ok: 1, failed: 0, max_curl_ms: 120.0}
        noaa.metar: {n: 2, ok: 1, failed: 1, max_curl_ms: 298.7}
  budget: {budget_ms: 15000, left_at_end_ms: 13800.0, out_of_time_at_end: false, groups_skipped: 0}
  server: {http_status: 200, script_end_ms: 1200.0, handoff: fastcgi_finish, handoff_ms: 1200.8}

cases:
  - {name: Clean batch, change: nothing was changed, kept: 12}
  - name: Repeated read
    change: all twelve appear again in a later read
    more_reads:
      - {state: ok, ingested_at: "2026-09-03T00:05:00Z", records: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]}
    kept: 12
  - {name: Unordered records,
     change: records are not in start order, order: [7, 2, 11, 0, 5, 9, 1, 10, 3, 8, 6, 4], kept: 12}
  - name: Empty lists
    change: a flight-plan request with three empty lists
    set: {request.action: flight-plan, stages: [], cache: [], fetch_groups: []}
    kept: 12
  - {name: Fewer transfers than URLs,
     change: a group with n_urls 4 and 3 transfers, set: {fetch_groups.0.n_urls: 4}, kept: 12}
  - name: Ids that look like numbers
    change: ids made of digits, one like 1234567890e12345
    ids: ["1234567890e12345", "0000000000420017", "9007199254740993"]
    kept: 12
  - name: Values not recorded
    change: the three not-recorded fields are null
    set: {clock.pre_script_wall_ms: null, server.http_status: null, server.handoff_ms: null}
    kept: 12
    codes: [RD-NOT-RECORDED]
  - {name: Truncated record,
     change: a list of 64 and truncated, repeat: {cache: 64}, set: {truncated: true}, kept: 12, codes: [RD-TRUNCATED]}
  - name: Open group
    change: a group with null end and duration
    set: {fetch_groups.0.end_ms: null, fetch_groups.0.dur_ms: null}
    kept: 12
    codes: [RD-OPEN-GROUP]
  - {name: No ingestion time,
     change: a read with no ingestion time, first_read: {ingested_at: null}, kept: 12, codes: [RD-AVAIL-UNKNOWN]}
  - name: Read before assembly
    change: a read stamped before its records were assembled
    first_read: {ingested_at: "2026-08-31T00:00:00Z"}
    kept: 12
    codes: [RD-W-AVAIL-ORDER]
  - {name: Number as text,
     change: a cache at_ms written as text, set: {cache.0.at_ms: "310.0"}, kept: 11, excluded: 1, codes: [RD-TYPE]}
  - {name: Boolean as text,
     change: a cache hit written as text, set: {cache.0.hit: "false"}, kept: 11, excluded: 1, codes: [RD-TYPE]}
  - {name: Boolean as number,
     change: a ttl_s of true, set: {cache.0.ttl_s: true}, kept: 11, excluded: 1, codes: [RD-TYPE]}
  - name: Unlisted top-level key
    change: an unlisted top-level key holding a tail number
    set: {tail_number: N000XX}
    kept: 11
    excluded: 1
    codes: [RD-UNKNOWN]
  - {name: Unlisted nested key,
     change: an unlisted key in request, set: {request.route: direct}, kept: 11, excluded: 1, codes: [RD-UNKNOWN]}
  - name: Unlisted feed
    change: an unlisted feed name in sources
    set: {fetch_groups.0.sources.private_feed: {n: 0, ok: 0, failed: 0, max_curl_ms: 1.0}}
    kept: 11
    excluded: 1
    codes: [RD-UNKNOWN]
  - name: Free text
    change: a tail number, place and phone number in purpose
    set: {request.purpose: "N000XX to the lake, call 555-0100"}
    kept: 11
    excluded: 1
    codes: [RD-IDENT]
  - name: Identifier in a name
    change: an airport code in a stage name
    set: {stages.0.stage: fetched_KDEN}
    kept: 11
    excluded: 1
    codes: [RD-IDENT]
  - {name: Required value is null,
     change: null script_end_ms, set: {server.script_end_ms: null}, kept: 11, excluded: 1, codes: [RD-NULL]}
  - {name: Missing section, change: no budget, delete: [budget], kept: 11, excluded: 1, codes: [RD-MISSING]}
  - name: Impossible date
    change: an event time on 30 February
    set: {event_time_utc: "2026-02-30T12:00:00Z"}
    kept: 11
    excluded: 1
    codes: [RD-TIME-FORMAT]
  - name: Assembly before the event
    change: assembled before the event time
    set: {record_assembled_at_utc: "2026-09-01T11:59:00Z"}
    kept: 11
    excluded: 1
    codes: [RD-TIME-ORDER]
  - name: Stages out of order
    change: a stage stamped before the one before it
    set: {stages.1.at_ms: 10.0}
    kept: 11
    excluded: 1
    codes: [RD-TIME-ORDER]
  - name: Negative duration
    change: a group from 300 to 100, so dur_ms -200
    set: {fetch_groups.0.start_ms: 300, fetch_groups.0.end_ms: 100, fetch_groups.0.dur_ms: -200}
    kept: 11
    excluded: 1
    codes: [RD-VALUE]
  - name: Counts do not add up
    change: n 5, ok 1, failed 1
    set: {fetch_groups.0.n_urls: 7, fetch_groups.0.sources.other.n: 5, fetch_groups.0.sources.other.failed: 1}
    kept: 11
    excluded: 1
    codes: [RD-CONSISTENCY]
  - name: Skipped group with transfers
    change: a skipped group with transfers, and the wrong skip count
    set: {fetch_groups.0.skipped_for_budget: true}
    kept: 11
    excluded: 1
    codes: [RD-CONSISTENCY]
  - {name: False truncation,
     change: truncated with no full list, set: {truncated: true}, kept: 11, excluded: 1, codes: [RD-CONSISTENCY]}
  - {name: List too long, change: 65 stages, repeat: {stages: 65}, kept: 11, excluded: 1, codes: [RD-SHAPE]}
  - name: Deep and long value
    change: 5,000 characters at depth 40
    bury: {path: request.purpose, depth: 40, characters: 5000}
    kept: 11
    excluded: 1
    codes: [RD-SHAPE]
  - name: Leaked label
    change: the generator's hidden "really slow" label inside the record
    set: {server.really_slow: true}
    kept: 11
    excluded: 1
    codes: [RD-UNKNOWN]
  - name: Handoff before the end
    change: handoff_ms 1 after a script of over a second
    set: {server.handoff_ms: 1}
    kept: 11
    excluded: 1
    codes: [RD-TIME-ORDER]
  - name: More transfers than URLs
    change: n_urls 1 with 2 transfers
    set: {fetch_groups.0.n_urls: 1}
    delete: [fetch_groups.0.sources.other]
    kept: 11
    excluded: 1
    codes: [RD-CONSISTENCY]
  - name: Conflicting copy
    change: a thirteenth copy with the same id and other contents, in the other read
    twin: {server.http_status: 500}
    kept: 11
    excluded: 2
    codes: [RD-CONFLICT]
  - name: Conflict by number type
    change: a twin with budget_ms 15000.0
    twin: {budget.budget_ms: 15000.0}
    kept: 11
    excluded: 2
    codes: [RD-CONFLICT, RD-TYPE]
  - {name: Conflict by unlisted key,
     change: a twin with an unlisted key, twin: {note: again}, kept: 11, excluded: 2, codes: [RD-CONFLICT, RD-UNKNOWN]}
  - name: Every read state
    change: one good read beside one each of partial, corrupt, missing, unreadable, empty, wrong guard, malformed
    move: true
    more_reads:
      - {state: partial, damaged_lines: 1, ingested_at: "2026-09-02T00:05:00Z", records: [6, 7, 8, 9, 10, 11]}
      - {state: corrupt, damaged_lines: 3}
      - {state: missing}
      - {state: unreadable}
      - {state: empty}
      - {state: wrong_guard}
      - {state: ok}
    kept: 12
    read_states: {ok: 1, partial: 1, corrupt: 1, missing: 1, unreadable: 1, empty: 1, wrong_guard: 1, malformed: 1}
  - name: Synthetic declared measured
    change: ids 1, 2, 3... declared measured
    ids: ["0000000000000001", "0000000000000002", "0000000000000003", "0000000000000004", "0000000000000005",
          "0000000000000006", "0000000000000007", "0000000000000008", "0000000000000009", "000000000000000a",
          "000000000000000b", "000000000000000c"]
    provenance: measured
    kept: 12
    codes: [RD-W-SYNTH-MARK]
