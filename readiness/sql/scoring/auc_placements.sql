-- Purpose: Give each forecast its placement value: the weighted share of its series' forecasts of the other class that
--          it is ranked correctly against, with ties as one half. The mean over either class is the AUC.
-- Inputs:  forecasts  `series_id`, `prediction`, `label` (0 or 1) and `weight`
-- Output:  the columns of `forecasts`, `placement` and `series_auc`. Both are null if the series has one class only
with ties as (
    select series_id, prediction, sum(weight * label) as positive_weight, sum(weight * (1 - label)) as negative_weight
    from forecasts group by all
), placements as (
    select
        series_id, prediction, positive_weight,
        (sum(negative_weight) over running - negative_weight / 2) / nullif(sum(negative_weight) over series, 0)
            as positive_placement,
        1 - (sum(positive_weight) over running - positive_weight / 2) / nullif(sum(positive_weight) over series, 0)
            as negative_placement
    from ties
    window series as (partition by series_id), running as (partition by series_id order by prediction)
), series_aucs as (
    select series_id, weighted_avg(positive_placement, positive_weight) as series_auc from placements group by series_id
)
select forecasts.*, if(label = 1, positive_placement, negative_placement) as placement, series_auc
from forecasts join placements using (series_id, prediction) join series_aucs using (series_id)
