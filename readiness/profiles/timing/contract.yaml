name: timing
version: 1.0.0
schema: schema.yaml
id: request_id
random_ids: true
event_time: event_time_utc
assembled_at: record_assembled_at_utc
guard: "<?php exit"
whole_numbers: strict
limits: {nodes: 6500, depth: 6, text: 64, batch_records: 10000, batch_reads: 2000}

fields:
  schema: {role: meta, dated_by: record_assembly}
  scope: {role: meta, dated_by: record_assembly}
  request_id: {role: meta, dated_by: request_start}
  event_time_utc: {role: feature_candidate, dated_by: request_start}
  record_assembled_at_utc: {role: meta, dated_by: record_assembly}
  truncated: {role: meta, dated_by: request_end}
  clock.durations: {role: meta, dated_by: record_assembly}
  clock.wall: {role: meta, dated_by: record_assembly}
  clock.budget_clock_skew_ms: {role: meta, dated_by: request_start, unit: ms}
  clock.pre_script_wall_ms: {role: meta, dated_by: request_start, unit: ms, null_means: not_recorded}
  request.action: {role: feature_candidate, dated_by: request_start}
  request.channel_hint: {role: feature_candidate, dated_by: request_start}
  request.purpose: {role: feature_candidate, dated_by: request_start}
  stages[].stage: {role: feature_candidate, dated_by: at_ms}
  stages[].at_ms: {role: feature_candidate, dated_by: at_ms, unit: ms}
  cache[].source: {role: feature_candidate, dated_by: at_ms}
  cache[].ttl_s: {role: feature_candidate, dated_by: at_ms, unit: s}
  cache[].hit: {role: feature_candidate, dated_by: at_ms}
  cache[].at_ms: {role: feature_candidate, dated_by: at_ms, unit: ms}
  fetch_groups[].seq: {role: meta, dated_by: start_ms}
  fetch_groups[].start_ms: {role: feature_candidate, dated_by: start_ms, unit: ms}
  fetch_groups[].n_urls: {role: feature_candidate, dated_by: start_ms}
  fetch_groups[].retry_allowed: {role: feature_candidate, dated_by: start_ms}
  fetch_groups[].retry_pass: {role: feature_candidate, dated_by: start_ms}
  fetch_groups[].cap_ms: {role: feature_candidate, dated_by: start_ms, unit: ms}
  fetch_groups[].budget_left_before_ms: {role: feature_candidate, dated_by: start_ms, unit: ms}
  fetch_groups[].skipped_for_budget: {role: outcome, dated_by: end_ms}
  fetch_groups[].end_ms: {role: outcome, dated_by: end_ms, unit: ms}
  fetch_groups[].dur_ms: {role: outcome, dated_by: end_ms, unit: ms}
  fetch_groups[].sources.*.n: {role: outcome, dated_by: end_ms}
  fetch_groups[].sources.*.ok: {role: outcome, dated_by: end_ms}
  fetch_groups[].sources.*.failed: {role: outcome, dated_by: end_ms}
  fetch_groups[].sources.*.max_curl_ms: {role: outcome, dated_by: end_ms, unit: ms}
  budget.budget_ms: {role: meta, dated_by: request_start, unit: ms}
  budget.left_at_end_ms: {role: outcome, dated_by: request_end, unit: ms}
  budget.out_of_time_at_end: {role: outcome, dated_by: request_end}
  budget.groups_skipped: {role: outcome, dated_by: request_end}
  server.http_status: {role: outcome, dated_by: request_end, null_means: not_recorded}
  server.script_end_ms: {role: outcome, dated_by: request_end, unit: ms}
  server.handoff: {role: meta, dated_by: request_end}
  server.handoff_ms: {role: outcome, dated_by: request_end, unit: ms, null_means: not_recorded}

codes:
  RD-TRUNCATED: {level: incomplete, family: Completeness, meaning: The writer cut a list short}
  RD-OPEN-GROUP: {level: incomplete, family: Completeness, meaning: A fetch group never ended}
  RD-W-CURL: {level: warn, family: Consistency, meaning: A transfer took longer than its group}
  RD-W-BUDGET: {level: warn, family: Consistency, meaning: The budget left does not match the time used}
  RD-W-ASSEMBLY: {level: warn, family: Time, meaning: The wall clock and the script's own clock disagree}
  RD-W-CURL-ZERO: {level: warn, family: Missing is not zero, meaning: A failed transfer reports no time}
  RD-W-ZERO: {level: warn, family: Missing is not zero, meaning: The script reports no time}

# "The end" is server.script_end_ms. Each tolerance adds 1e-7, so that a value exactly at the tolerance passes despite
# floating-point error. Rules marked † are this project's assumptions about a producer whose source code it lacks.
rules:
  - name: assembled-after-event
    check: record_assembled_at_utc >= event_time_utc
    code: RD-TIME-ORDER
  - name: stages-in-order
    each: stages[]
    check: at_ms >= previous.at_ms
    code: RD-TIME-ORDER
  - name: cache-in-order  # †
    each: cache[]
    check: at_ms >= previous.at_ms
    code: RD-TIME-ORDER
  - name: groups-in-order  # †
    each: fetch_groups[]
    check: start_ms >= previous.start_ms
    code: RD-TIME-ORDER
  - name: stage-before-the-end
    each: stages[]
    check: at_ms <= record.server.script_end_ms
    code: RD-TIME-ORDER
  - name: cache-before-the-end
    each: cache[]
    check: at_ms <= record.server.script_end_ms
    code: RD-TIME-ORDER
  - name: group-before-the-end
    each: fetch_groups[]
    check: greatest(start_ms, end_ms) <= record.server.script_end_ms
    code: RD-TIME-ORDER
  - name: group-ends-after-it-starts
    each: fetch_groups[]
    check: end_ms >= start_ms
    code: RD-TIME-ORDER
  - name: handoff-after-the-end
    check: server.handoff_ms >= server.script_end_ms
    code: RD-TIME-ORDER

  - name: transfers-add-up
    each: fetch_groups[].sources.*
    check: ok + failed = n
  - name: transfers-within-urls
    each: fetch_groups[]
    check: list_sum([source.n for source in map_values(sources)]) <= n_urls
    meaning: a group's n values add up to at most n_urls
  - name: skipped-group-has-no-sources
    each: fetch_groups[]
    check: not skipped_for_budget or cardinality(sources) = 0
  - name: skipped-groups-counted  # † for a truncated record
    check: >-
      budget.groups_skipped - len([1 for each in fetch_groups if each.skipped_for_budget])
      between 0 and if(truncated, budget.groups_skipped, 0)
    meaning: groups_skipped equals the number of skipped groups, or at least that when truncated
  - name: duration-matches
    each: fetch_groups[]
    check: (end_ms is null) = (dur_ms is null) and abs(dur_ms - (end_ms - start_ms)) <= 0.002 + 1e-7
    meaning: end_ms and dur_ms are both null, or dur_ms is within 0.002 of end_ms - start_ms
  - name: seq-increases  # †
    each: fetch_groups[]
    check: seq > previous.seq
  - name: out-of-time-matches
    check: budget.out_of_time_at_end = (budget.left_at_end_ms <= 0) or abs(budget.left_at_end_ms) <= 0.1
  - name: truncated-list-is-full
    check: not truncated or greatest(len(stages), len(cache), len(fetch_groups)) = 64
    meaning: when truncated, one of the three lists has 64 items

  - name: not-truncated
    check: not truncated
    code: RD-TRUNCATED
  - name: group-ended
    each: fetch_groups[]
    check: end_ms is not null
    code: RD-OPEN-GROUP

  - name: transfer-within-group
    each: fetch_groups[].sources.*
    check: max_curl_ms <= parent.dur_ms + 5 + 1e-7
    meaning: max_curl_ms is at most the group's dur_ms + 5
    code: RD-W-CURL
  - name: failure-took-time
    each: fetch_groups[].sources.*
    check: failed = 0 or max_curl_ms <> 0
    code: RD-W-CURL-ZERO
  - name: budget-adds-up  # † the tolerance of 5 ms
    check: >-
      abs(budget.left_at_end_ms - (budget.budget_ms - server.script_end_ms))
      <= 5 + abs(clock.budget_clock_skew_ms) + 1e-7
    meaning: left_at_end_ms is within 5, plus the clock skew, of budget_ms minus the end
    code: RD-W-BUDGET
  - name: clocks-agree
    check: >-
      abs((epoch_us(record_assembled_at_utc) - epoch_us(event_time_utc)) / 1000 - server.script_end_ms)
      <= 1000 + 1e-7
    meaning: assembled minus event time is within 1,000 ms of the end
    code: RD-W-ASSEMBLY
  - name: script-took-time
    check: server.script_end_ms <> 0
    code: RD-W-ZERO
