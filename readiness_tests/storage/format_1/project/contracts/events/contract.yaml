version: 2.0.0
schema: schema.json
id: id
event_time: at
closed: true
fields:
  duration:
    unit: ms
  id: {}
  at: {}
  tags[]: {}
  user: {}
  coupon: {}
rules:
- name: not-negative
  check: duration >= 0
migration:
  forward:
    duration: duration * 1000
  rollback:
    duration: duration / 1000
