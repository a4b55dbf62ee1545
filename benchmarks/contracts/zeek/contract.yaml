version: 1.0.0
schema: schema.json
id: uid
event_time: ts
