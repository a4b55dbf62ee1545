$schema: https://json-schema.org/draft/2020-12/schema
title: inbound
description: >-
  A measurement along a path, with its citations and uncertainty. Objects are open, so that a contract's own schema
  can add fields. What a gate after G1 decides is left to that gate, so that one fault fails one gate.
type: object
required: [record_id, acq, path, medium, ref, see, version]
properties:
  record_id:
    description: A ULID or a UUIDv4.
    type: string
    pattern: "^([0-7][0-9A-HJKMNP-TV-Za-hjkmnp-tv-z]{25}|[0-9a-fA-F]{8}-[0-9a-fA-F]{4}-4[0-9a-fA-F]{3}-[89abAB][0-9a-fA-F]{3}-[0-9a-fA-F]{12})$"
  acq:
    type: object
    required: [ts_start, ts_end]
    properties:
      ts_start: {type: string, format: date-time}
      ts_end: {type: string, format: date-time}
  path:
    type: object
    required: [gamma_ell, d_ell]
    properties:
      gamma_ell: {$ref: "#/$defs/numbers", description: Positions along the path.}
      d_ell: {$ref: "#/$defs/numbers", description: The step at each position.}
      delta_form: {type: [string, "null"]}
  medium:
    type: object
    required: [n_eff_profile]
    properties:
      n_eff_profile: {$ref: "#/$defs/numbers", description: The effective index at each position.}
  ref:
    type: object
    required: [c_ref]
    properties:
      c_ref: {type: number, exclusiveMinimum: 0}
      lambda_ref: {type: [number, "null"], exclusiveMinimum: 0}
  obs:
    type: [object, "null"]
    properties:
      T_arr: {type: [number, "null"], description: Arrival time.}
      Phi: {type: [number, "null"], description: Phase.}
  instrument:
    type: [object, "null"]
    properties:
      id: {$ref: "#/$defs/label"}
      mode: {$ref: "#/$defs/label"}
  quality:
    type: [object, "null"]
    properties:
      flags: {type: [array, "null"], items: {type: string}, description: "Among other things, why a value is missing."}
      score_Q: {type: [number, "null"], minimum: 0, maximum: 1}
  clock_state: {type: [string, "null"]}
  calib:
    type: [object, "null"]
    properties:
      timestamp: {type: [string, "null"], format: date-time}
  uncertainty:
    type: [object, "null"]
    properties:
      u_c: {type: [number, "null"], minimum: 0, description: Combined standard uncertainty.}
      U: {type: [number, "null"], minimum: 0, description: Expanded uncertainty.}
      coverage:
        type: [object, "null"]
        properties:
          k: {type: [number, "null"]}
          alpha: {type: [number, "null"]}
          quantile: {type: [number, "null"]}
      cov_group: {$ref: "#/$defs/label"}
      kernel: {type: [object, "null"], description: A name and that kernel's own parameters.}
      cov: {type: [array, "null"], items: {$ref: "#/$defs/numbers"}}
  see: {type: array, minItems: 1, items: {type: string}}
  references: {type: [array, "null"], items: {type: string}}
  checksum: {$ref: "#/$defs/label"}
  version:
    description: SemVer 2.0.0.
    type: string
    pattern: "^(0|[1-9][0-9]*)\\.(0|[1-9][0-9]*)\\.(0|[1-9][0-9]*)\
      (-(0|[1-9][0-9]*|[0-9]*[A-Za-z-][0-9A-Za-z-]*)(\\.(0|[1-9][0-9]*|[0-9]*[A-Za-z-][0-9A-Za-z-]*))*)?\
      (\\+[0-9A-Za-z-]+(\\.[0-9A-Za-z-]+)*)?$"
$defs:
  numbers: {type: array, items: {type: number}}
  label:
    description: Text that does not stand in for a missing number.
    type: [string, "null"]
    not: {type: string, pattern: "^[+-]?([Nn][Aa][Nn]|[Ii][Nn][Ff]([Ii][Nn][Ii][Tt][Yy])?)$"}
