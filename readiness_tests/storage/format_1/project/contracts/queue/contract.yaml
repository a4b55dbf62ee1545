version: 1.0.0
schema: schema.json
id: id
event_time: at
closed: true
fields: {}
rules:
- name: not-negative
  check: duration >= 0
