name: inbound
version: 2.0.0
source: {version: 1.0.0}  # What deliveries state if a dataset uses this contract directly. It is not inherited.
schema: schema.yaml
id: record_id
event_time: acq.ts_start
quality_gates: [G1, G2, G3, G4, G5, G6, G7, G8]

units:
  path.gamma_ell: m
  path.d_ell: m
  medium.n_eff_profile: 1
  ref.c_ref: m/s
  ref.lambda_ref: m
  obs.T_arr: s
  obs.Phi: rad
  quality.score_Q: 1
  uncertainty.u_c: s
  uncertainty.U: s
  uncertainty.coverage.k: 1
  uncertainty.coverage.alpha: 1
  uncertainty.coverage.quantile: 1
  uncertainty.cov: s^2

equations:
  - T_arr = integral((n_eff_profile / c_ref), d_ell)
  - Phi = (2 * pi / lambda_ref) * integral(n_eff_profile, d_ell)

codes:
  RD-VERSION: {level: reject, family: Consistency, meaning: A record of another MAJOR version}
  RD-PATH: {level: reject, family: Path, meaning: A path that cannot be integrated along}
  RD-FRESHNESS: {level: reject, family: Freshness, meaning: An unlocked clock or an old calibration}
  RD-COVERAGE: {level: reject, family: Uncertainty, meaning: Uncertainty at another coverage than the contract's}
  RD-COVARIANCE: {level: reject, family: Uncertainty, meaning: A covariance that is impossible or undeclared}
  RD-W-RECOMMENDED: {level: warn, family: Completeness, meaning: A recommended field is absent}
  # value_checks.py raises these three.
  RD-NON-FINITE: {level: reject, family: Schema, meaning: NaN or Inf written as text}
  RD-NO-REASON: {level: reject, family: Missing is not zero, meaning: A missing value without a reason in quality.flags}
  RD-W-UNIT: {level: warn, family: Dimensions, meaning: A number that the contract gives no unit}

# A $parameter that the contract does not set is null, and a check that evaluates to null raises no finding.
# Rules marked † are this project's own definitions.
rules:
  - name: ends-after-it-starts
    gate: G1
    code: RD-TIME-ORDER
    check: acq.ts_end >= acq.ts_start
  - name: same-major-version  # †
    gate: G1
    code: RD-VERSION
    meaning: a `version` with the contract's MAJOR number
    check: split_part(version, '.', 1) = $source_major::text
  - name: phase-has-wavelength
    gate: G1
    code: RD-MISSING
    meaning: a ref.lambda_ref wherever there is an obs.Phi
    check: obs.Phi is null or ref.lambda_ref is not null

  - {name: has-instrument, code: RD-W-RECOMMENDED, meaning: an `instrument`, check: instrument is not null}
  - {name: has-quality, code: RD-W-RECOMMENDED, meaning: a `quality`, check: quality is not null}
  - {name: has-references, code: RD-W-RECOMMENDED, meaning: a list of `references`, check: '"references" is not null'}
  - {name: has-checksum, code: RD-W-RECOMMENDED, meaning: a `checksum`, check: "coalesce(checksum, '') <> ''"}

  - name: path-has-one-length
    gate: G3
    code: RD-PATH
    meaning: gamma_ell, d_ell and n_eff_profile of one length, 2 or more
    check: >-
      len(path.gamma_ell) >= 2
      and len(path.d_ell) = len(path.gamma_ell) and len(medium.n_eff_profile) = len(path.gamma_ell)
  - name: delta-form-is-known
    gate: G3
    code: RD-PATH
    meaning: a delta_form of `general` or `factored`, in the record or else in the contract
    check: coalesce(path.delta_form, $delta_form, '') in ('general', 'factored')
  - name: steps-go-forward  # †
    gate: G3
    code: RD-PATH
    each: path.d_ell[]
    meaning: every step above 0
    check: item > 0
  - name: steps-within-max-step  # †
    gate: G3
    code: RD-PATH
    each: path.d_ell[]
    meaning: every step at most the contract's max_step
    check: item <= $max_step

  - name: clock-is-locked
    gate: G5
    code: RD-FRESHNESS
    meaning: a clock_state of `locked`
    check: clock_state is not distinct from 'locked'
  - name: calibration-is-fresh
    gate: G5
    code: RD-FRESHNESS
    meaning: a calib.timestamp within the contract's tau_calib of ts_start
    check: >-
      $tau_calib is null
      or coalesce(abs(epoch_us(acq.ts_start) - epoch_us(calib.timestamp)) <= epoch_us($tau_calib), false)

  - name: coverage-is-stated-once
    gate: G6
    code: RD-COVERAGE
    meaning: exactly one of k, alpha and quantile
    check: >-
      uncertainty is null
      or list_count([uncertainty.coverage.k, uncertainty.coverage.alpha, uncertainty.coverage.quantile]) = 1
  - name: coverage-is-the-contracts
    gate: G6
    code: RD-COVERAGE
    meaning: the contract's coverage
    check: >-
      uncertainty is null or coalesce($coverage_k, $coverage_alpha, $coverage_quantile) is null
      or coalesce(uncertainty.coverage.k = $coverage_k, uncertainty.coverage.alpha = $coverage_alpha,
                  uncertainty.coverage.quantile = $coverage_quantile, false)
  - name: coverage-is-in-range
    gate: G6
    code: RD-COVERAGE
    meaning: a k above 0, or an alpha or quantile between 0 and 1
    check: >-
      uncertainty.coverage.k > 0
      and uncertainty.coverage.alpha > 0 and uncertainty.coverage.alpha < 1
      and uncertainty.coverage.quantile > 0 and uncertainty.coverage.quantile < 1
  - name: expanded-is-k-times-combined
    gate: G6
    code: RD-COVERAGE
    meaning: U = k * u_c, to one part in a million
    check: abs(uncertainty.U - uncertainty.coverage.k * uncertainty.u_c) <= 1e-6 * uncertainty.U

  - name: cov-is-square
    gate: G7
    code: RD-COVARIANCE
    meaning: a square matrix
    check: len(uncertainty.cov) > 0 and list_bool_and([len(line) = len(uncertainty.cov) for line in uncertainty.cov])
  - name: cov-is-symmetric
    gate: G7
    code: RD-COVARIANCE
    meaning: a symmetric matrix
    check: >-
      list_bool_and([list_bool_and([
        abs(uncertainty.cov[i][j] - uncertainty.cov[j][i])
          <= 1e-9 * sqrt(abs(uncertainty.cov[i][i])) * sqrt(abs(uncertainty.cov[j][j]))
      for j in range(1, i)]) for i in range(2, len(uncertainty.cov) + 1)])
  # Gaussian elimination, which reduces the matrix to an empty list if and only if every pivot is positive. A pivot
  # must exceed 1e-12 times its diagonal entry, so that rounding error cannot pass a singular matrix at any scale.
  - name: cov-is-positive-definite
    gate: G7
    code: RD-COVARIANCE
    meaning: a positive definite matrix
    check: >-
      len(list_reduce(range(1, len(uncertainty.cov) + 1), lambda rest, step:
        case when isfinite(rest[1][1]) and rest[1][1] > 1e-12 * abs(uncertainty.cov[step][step])
        then [[line[j] - line[1] / rest[1][1] * rest[1][j] for j in range(2, len(rest) + 1)] for line in rest[2:]]
        else [[0]] end,
      uncertainty.cov)) = 0
  - name: cov-has-group
    gate: G7
    code: RD-COVARIANCE
    meaning: a cov_group wherever there is a cov
    check: uncertainty.cov is null or trim(coalesce(uncertainty.cov_group, '')) <> ''
  - name: cov-group-is-declared
    gate: G7
    code: RD-COVARIANCE
    meaning: a cov_group among the contract's cov_groups
    check: >-
      $kernels is null or (uncertainty.cov_group is null and uncertainty.kernel is null)
      or coalesce(map_contains($kernels, uncertainty.cov_group), false)
  - name: kernel-is-its-groups
    gate: G7
    code: RD-COVARIANCE
    meaning: the kernel that the contract gives its cov_group
    check: >-
      case when uncertainty.kernel::json::text = $kernels[uncertainty.cov_group] then true
      when uncertainty.kernel is not null and $kernels[uncertainty.cov_group] is not null then list_bool_and([
        coalesce(try_cast(json_extract(uncertainty.kernel::json, setting)::text as double)
                   = try_cast(json_extract($kernels[uncertainty.cov_group], setting)::text as double),
                 coalesce(json_extract(uncertainty.kernel::json, setting)::text, 'null')
                   = coalesce(json_extract($kernels[uncertainty.cov_group], setting)::text, 'null'))
      for setting in json_keys(uncertainty.kernel::json) || json_keys($kernels[uncertainty.cov_group])]) end
