-- Purpose: For each example whose kept version is from after the decision, find the last version from before it or,
--          if there is none, the first version.
-- Inputs:  side_records        the examples of one side
--          superseded_records  their earlier versions
--          $has_time_versions  `version` is a time
-- Output:  row_index, has_earlier_version, and earlier_features, which is the `own_features` of that version
with versions as (
    select
        row_index, id, decision_time, is_kept, (coalesce(version, -1e28), read, line) as position,
        coalesce(least(available_at, if($has_time_versions, version, null)) <= decision_time, false) as is_known
    from (select *, true as is_kept from side_records union all select *, false from superseded_records)
), selected as (
    select
        example.row_index as example_index,
        coalesce(
            arg_max(earlier.row_index, earlier.position) filter (earlier.is_known),
            arg_min(earlier.row_index, earlier.position)
        ) as row_index
    from (from versions where is_kept and not is_known) as example
    join (from versions where not is_kept) as earlier using (id, decision_time)
    group by example_index
)
select example_index as row_index, true as has_earlier_version, own_features as earlier_features
from selected join superseded_records using (row_index)
