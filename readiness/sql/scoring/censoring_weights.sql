-- Purpose: Weight each forecast by the inverse of the Kaplan-Meier probability that its outcome escaped censoring.
--          A forecast is at risk of censoring after `entry_duration`, up to `exit_duration`. At equal durations, ends
--          precede censoring, so that the weighted share of positives is the Kaplan-Meier estimate of survival.
-- Inputs:  timely_forecasts  `series_id`, `is_censored`, `entry_duration`, and `exit_duration`, which is when the example
--                            ended or was censored, or any duration after all of those if it is positive
-- Output:  the rows that are not censored, with `weight`
with changes as (
    select series_id, duration, sum(entered) as entry_count, sum(exited) as exit_count, sum(censored) as censored_count
    from (
        select series_id, entry_duration as duration, 1 as entered, 0 as exited, 0 as censored
        from timely_forecasts where entry_duration < exit_duration
        union all
        select series_id, exit_duration, 0, 1, is_censored::integer
        from timely_forecasts where entry_duration < exit_duration
    )
    group by all
), hazards as (
    select
        series_id, duration, censored_count,
        sum(entry_count - exit_count) over (partition by series_id order by duration) - entry_count as remaining_count
    from changes
), steps as (
    -- If none remains, no uncensored forecast spans this duration, and so no weight includes the step.
    select series_id, duration, ln(1 + censored_count / remaining_count) as log_weight
    from hazards where censored_count > 0 and remaining_count > 0
), cumulative_steps as (
    select series_id, duration, sum(log_weight) over (partition by series_id order by duration) as log_weight from steps
)
select forecast.*, exp(greatest(coalesce(at_exit.log_weight, 0) - coalesce(at_entry.log_weight, 0), 0)) as weight
from (from timely_forecasts where not is_censored) as forecast
asof left join cumulative_steps as at_exit
    on forecast.series_id = at_exit.series_id and forecast.exit_duration > at_exit.duration
asof left join cumulative_steps as at_entry
    on forecast.series_id = at_entry.series_id and forecast.entry_duration >= at_entry.duration
