$schema: https://json-schema.org/draft/2020-12/schema
title: fs.telemetry.request.v0
description: One request to a flight-briefing web service, as its PHP writer timed it.
type: object
additionalProperties: false
required: [schema, scope, request_id, event_time_utc, record_assembled_at_utc, truncated,
           clock, request, stages, cache, fetch_groups, budget, server]
properties:
  schema: {const: fs.telemetry.request.v0}
  scope: {const: server_request}
  request_id: {type: string, pattern: "^[0-9a-f]{16}$"}
  event_time_utc: {$ref: "#/$defs/utc_time"}
  record_assembled_at_utc: {$ref: "#/$defs/utc_time"}
  truncated: {type: boolean}
  clock:
    type: object
    additionalProperties: false
    required: [durations, wall, budget_clock_skew_ms, pre_script_wall_ms]
    properties:
      durations: {const: hrtime_monotonic}
      wall: {const: system_utc}
      budget_clock_skew_ms: {$ref: "#/$defs/signed_ms"}
      pre_script_wall_ms: {type: [number, "null"], minimum: -3600000, maximum: 3600000}
  request:
    type: object
    additionalProperties: false
    required: [action, channel_hint, purpose]
    properties:
      action: {enum: [briefing, flight-plan]}
      channel_hint: {enum: [tool_header, none]}
      purpose: {enum: [standard, alternate, other]}
  stages:
    type: array
    maxItems: 64
    items:
      type: object
      additionalProperties: false
      required: [stage, at_ms]
      properties:
        stage: {enum: [idents_resolved, endpoints_fetched, hazards_done, route_weather_done, tfrs_done, response_built]}
        at_ms: {$ref: "#/$defs/ms"}
  cache:
    type: array
    maxItems: 64
    items:
      type: object
      additionalProperties: false
      required: [source, ttl_s, hit, at_ms]
      properties:
        source: {$ref: "#/$defs/feed"}
        ttl_s: {$ref: "#/$defs/count"}
        hit: {type: boolean}
        at_ms: {$ref: "#/$defs/ms"}
  fetch_groups:
    type: array
    maxItems: 64
    items:
      type: object
      additionalProperties: false
      required: [seq, start_ms, n_urls, retry_allowed, retry_pass, cap_ms, budget_left_before_ms,
                 skipped_for_budget, end_ms, dur_ms, sources]
      properties:
        seq: {$ref: "#/$defs/count"}
        start_ms: {$ref: "#/$defs/ms"}
        n_urls: {$ref: "#/$defs/count"}
        retry_allowed: {type: boolean}
        retry_pass: {type: boolean}
        cap_ms: {$ref: "#/$defs/whole_ms"}
        budget_left_before_ms: {$ref: "#/$defs/signed_ms"}
        skipped_for_budget: {type: boolean}
        end_ms: {$ref: "#/$defs/ms_or_null"}
        dur_ms: {$ref: "#/$defs/ms_or_null"}
        sources:
          # PHP encodes an empty map as [].
          type: [object, array]
          maxItems: 0
          propertyNames: {$ref: "#/$defs/feed"}
          additionalProperties:
            type: object
            additionalProperties: false
            required: [n, ok, failed, max_curl_ms]
            properties:
              n: {$ref: "#/$defs/count"}
              ok: {$ref: "#/$defs/count"}
              failed: {$ref: "#/$defs/count"}
              max_curl_ms: {$ref: "#/$defs/ms"}
  budget:
    type: object
    additionalProperties: false
    required: [budget_ms, left_at_end_ms, out_of_time_at_end, groups_skipped]
    properties:
      budget_ms: {$ref: "#/$defs/whole_ms"}
      left_at_end_ms: {$ref: "#/$defs/signed_ms"}
      out_of_time_at_end: {type: boolean}
      groups_skipped: {$ref: "#/$defs/count"}
  server:
    type: object
    additionalProperties: false
    required: [http_status, script_end_ms, handoff, handoff_ms]
    properties:
      http_status: {type: [integer, "null"], minimum: 100, maximum: 599}
      script_end_ms: {$ref: "#/$defs/ms"}
      handoff: {enum: [fastcgi_finish, flush]}
      handoff_ms: {$ref: "#/$defs/ms_or_null"}

$defs:
  utc_time:
    type: string
    format: date-time
    pattern: '^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,6})?Z$'
  ms: {type: number, minimum: 0, maximum: 3600000}
  ms_or_null: {type: [number, "null"], minimum: 0, maximum: 3600000}
  whole_ms: {type: integer, minimum: 0, maximum: 3600000}
  signed_ms: {type: number, minimum: -3600000, maximum: 3600000}
  count: {type: integer, minimum: 0}
  feed:
    enum: [noaa.metar, noaa.taf, noaa.windtemp, noaa.airsigmet, noaa.gairmet, noaa.cwa, noaa.pirep, noaa.isigmet,
           noaa.airmet, noaa.airport, noaa.other, noaa.stations_table, faa.tfr_list, faa.tfr_detail, faa.other,
           other, winds.fb_table, ident.index]
