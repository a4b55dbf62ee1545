type: object
additionalProperties: false
required: [request_id, model, predicted_at, p_slow]
properties:
  request_id: {type: string}
  model: {type: string}
  predicted_at: {type: string, format: date-time}
  p_slow: {type: number, minimum: 0, maximum: 1}
