-- Purpose: Give each prediction its status, which is a key of the result's `counts`, or `outside_holdout`.
-- Terms:   An example is a record whose outcome is predicted. A read is one attempt to read a source. Times are
--          microseconds since 1970. `prediction.predictions` describes the input tables.
-- Inputs:  kept_predictions, excluded_predictions, example_keys, examples, own_reads
--          $forecast_type
--          $tolerance    how long after the decision a prediction may be made, or null if the task sets no decision time
--          $longer_than  that of the task's `duration`, or 0
--          $read_until   a record that is complete at or after this time cannot have been read yet
--          $holdout_start, $first_day, $last_day, $zone
-- Output:  one row for each prediction, with the columns of `kept_predictions` and its example, and
--          status, cause (of `prediction_excluded`), proof (if it is scored), and day (of the decision, or else its own)
with validated as (
    select *, case
        when event_time is null then 'no_event_time'
        when example_key is null then 'no_record_id'
        when prediction is null or not isfinite(prediction) then 'no_value'
        when $forecast_type = 'probability' and prediction not between 0 and 1 then 'probability_outside_0_to_1'
        when $forecast_type = 'quantile' and not coalesce(level > 0 and level < 1, false) then 'quantile_outside_0_to_1'
    end as value_cause
    from kept_predictions
), repeated_forecasts as (
    select
        forecast_id, level,
        min(prediction) < max(prediction) as is_conflict, min((read << 32) + line) as first_position
    from validated where value_cause is null group by all having count(*) > 1
), checked as (
    select own.* exclude (value_cause), coalesce(value_cause, case
        when is_conflict then 'conflicting_forecast'
        when (read << 32) + line > first_position then 'repeated_forecast'
    end) as cause
    from validated as own left join repeated_forecasts as repeated
        on own.forecast_id = repeated.forecast_id and own.level is not distinct from repeated.level
    union all by name
    select *, 'invalid_or_in_conflict' as cause from excluded_predictions
), joined as (
    select
        checked.*, example_keys.example_id, record_state, state, label, decision_time, outcome_time, outcome_read,
        outcome_available_at, duration, example.event_time as example_event_time, own_reads.ingested_at as own_read_at,
        timezone($zone, make_timestamptz(coalesce(decision_time, checked.event_time)))::date as day
    from checked
    left join example_keys using (example_key)
    left join (from examples where is_holdout) as example on example.id = example_keys.example_id
    left join own_reads on own_reads.read = checked.read
), classified as (
    select *, case
        when record_state = 'outside_holdout' then 'outside_holdout'
        -- Without a decision time, the prediction's own time decides whether it is in the holdout.
        when state is null and (event_time < $holdout_start or day not between $first_day and $last_day)
            then 'outside_holdout'
        when cause is not null then 'prediction_excluded'
        when record_state is null then if(event_time + $longer_than >= $read_until, 'pending', 'outcome_missing')
        when state is null then 'outcome_excluded'
        when state = 'ended' then 'ended_before_decision'
        when event_time > decision_time + $tolerance or state = 'settled' and event_time >= outcome_time
            then 'predicted_late'
        when state = 'invalid' or $forecast_type = 'probability' and label not in (0, 1) then 'outcome_excluded'
        when state = 'settled' then 'scored'
        else 'pending'
    end as status
    from joined
)
select * exclude (outcome_read, outcome_available_at, own_read_at), case
    when status <> 'scored' then null
    when own_read_at is null or not coalesce(own_read_at < outcome_available_at, read < outcome_read, false)
        then 'declared'
    when own_read_at < outcome_time then 'witnessed'
    else 'before_ingest'
end as proof
from classified
