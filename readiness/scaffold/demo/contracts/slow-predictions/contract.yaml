name: slow-predictions
version: 1.0.0
schema: schema.yaml
id: [request_id, model]
event_time: predicted_at
