-- Purpose: Apply the results for `plain_version_keys` to their copies, which `single_version_records` resolves as if
--          each were a record of its own.
-- Inputs:  single_version_records  one row for each copy (occurrence of a record) that needs no grouping
--          plain_version_results   (row_position, status, available_at) and, for a history, kept_from and kept_until
-- Output:  the `single_version_records`, with any further columns of `plain_version_results`
select
    records.* replace (
        coalesce(results.available_at, records.available_at) as available_at,
        coalesce(results.status, records.status) as status
    ),
    results.* exclude (status, available_at)
from single_version_records as records
left join plain_version_results as results on results.row_position = records.result_position
