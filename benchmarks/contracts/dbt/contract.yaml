version: 1.0.0
schema: schema.json
id: info.invocation_id
event_time: info.ts
