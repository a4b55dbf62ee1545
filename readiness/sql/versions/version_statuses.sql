-- Purpose: Give each copy of a record under the contract's `duplicates` its status and its availability.
-- Terms:   A copy is one occurrence of a record. Identical copies of one version share their availability, the time of
--          the first ingestion by `availability_rank`. `ranked_versions` defines the other terms. A version is a
--          candidate if it has a valid copy that was available at `as_of_time`, even one that has expired since.
-- Inputs:  ranked_versions           one row for each live copy at each as_of_time
--          variable `max_timestamp`  the as_of_time that means the present
-- Output:  the `ranked_versions`, with `status`, and with the shared `available_at` and `has_timestamp`
with
contents as (
    select
        as_of_time, record_identity, version_rank, content_hash,
        arg_min(available_at, availability_rank) as first_available_at,
        bool_or(has_timestamp) as has_any_timestamp,
        as_of_time = getvariable('max_timestamp') or coalesce(first_available_at <= as_of_time, false) as is_available,
        -- Without `latest_by`, an invalid content is a conflict too.
        bool_or(valid or keep_rule = 'first') as can_conflict,
        bool_or(keep_rule = 'first') or (is_available and bool_or(valid and not is_withheld)) as is_candidate,
        min(if(valid and not is_deleted, day_position, null)) as first_valid_position,
        min(if(not valid and not is_deleted, day_position, null)) as first_invalid_position,
        max(if(valid, arrival_position, null)) as last_valid_position
    from ranked_versions
    group by as_of_time, record_identity, version_rank, content_hash
),
candidate_versions as (
    select
        as_of_time, record_identity, version_rank,
        count_if(can_conflict) > 1 as has_conflict,
        max(if(is_candidate, last_valid_position, null)) as last_position
    from contents
    group by all
    having bool_or(is_candidate)
),
current_versions as (
    select
        as_of_time, record_identity,
        max(version_rank) as current_rank,
        arg_max(has_conflict, version_rank) as has_conflict,
        arg_max(last_position, version_rank) as last_current_position,
        max(last_position) as last_candidate_position
    from candidate_versions
    group by all
)
select
    ranked_versions.* replace (first_available_at as available_at, has_any_timestamp as has_timestamp),
    case
        when is_deleted then 'deleted'
        when not valid and keep_rule <> 'first' then
            case
                when version is null and arrival_position < last_candidate_position then 'superseded'
                when version < current_rank then 'superseded'
                when version = current_rank and arrival_position < last_current_position then 'superseded'
                else 'excluded'
            end
        when has_conflict and version_rank = current_rank then 'conflict'
        when day_position > if(valid, first_valid_position, first_invalid_position) then 'repeat'
        when not valid then 'excluded'
        when version_rank < current_rank then 'superseded'
        else 'kept'
    end as status
from ranked_versions
join contents using (as_of_time, record_identity, version_rank, content_hash)
left join current_versions using (as_of_time, record_identity)
-- A snapshot of the past omits the valid records that were not yet available.
where is_available or not valid or (has_conflict and version_rank = current_rank)
