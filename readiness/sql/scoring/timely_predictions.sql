-- Purpose: Select the predictions that enter a metric: scored, censored, or with a missing or excluded outcome.
-- Inputs:  predictions  the output of `classify_predictions`
--          series       the `series_id` of each `model` and `group_values`
-- Output:  the columns that `prediction.metrics` describes, but for the losses, and the quantile `level`
select
    series_id, forecast_id, md5_number(example_key) as example_hash, day, prediction, level,
    status in ('outcome_missing', 'outcome_excluded') as is_missing,
    status = 'pending' as is_censored,
    if(status = 'scored', label, null) as label,
    greatest(event_time, decision_time) - example_event_time as entry_duration,
    if(status = 'scored' and predictions.label = 1, 1::bigint << 62, duration) as exit_duration
from predictions
join series on predictions.model is not distinct from series.model and predictions.group_values = series.group_values
where status in ('scored', 'outcome_missing', 'outcome_excluded') or status = 'pending' and state = 'censored'
