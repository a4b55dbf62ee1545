type: object
additionalProperties: false
required: [request_id, started_at, action, queue_depth, duration_ms]
properties:
  request_id: {type: string}
  started_at: {type: string, format: date-time}
  action: {type: string, enum: [briefing, flight-plan]}
  queue_depth: {type: integer, minimum: 0}
  duration_ms: {type: number, minimum: 0}
