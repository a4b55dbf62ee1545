version: 1.0.0
extends: ../flat
duplicates:
  latest_by: at
