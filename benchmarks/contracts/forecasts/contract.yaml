version: 1.0.0
schema: schema.json
id: event_id
event_time: at
