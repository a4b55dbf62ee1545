name: requests
version: 1.0.0
schema: schema.yaml
id: request_id
event_time: started_at

fields:
  request_id: {role: meta, dated_by: request_start}
  started_at: {role: feature_candidate, dated_by: request_start}
  action: {role: feature_candidate, dated_by: request_start}
  queue_depth: {role: feature_candidate, dated_by: request_start}
  duration_ms: {role: outcome, dated_by: request_end, unit: ms}
