version: 2.1.0
source: {id: bench-7, mode: file}
schema: schema.json
units: {lambda_ref: m, T_arr: s}
path: {required: true, delta_form: factored, max_step: 0.5}
quality_gates: [G1, G2, G3, G4, G5, G6, G7, G8]
tau_calib: 24h
coverage: {k: 2}
cov_groups:
  thermal:
    kernel: {name: exponential, length: 3.0}
