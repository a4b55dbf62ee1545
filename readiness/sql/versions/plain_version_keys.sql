-- Purpose: Find the keys under a contract's `duplicates` whose index rows are each a separate copy that is available.
--          Their versions are compared without the grouping stages.
-- Terms:   An index row describes one line that a read (one attempt to read a source) validated. `key` is a 64-bit hash
--          of the record's id. A source is corrected if one of its reads was revalidated, revoked or superseded.
-- Inputs:  candidate_rows        the index rows of the keys with several rows
--          merged_keys           the keys in which several rows are one copy
--          variable `hash_salt`  random bytes, which prevent a constructed collision of a 64-bit hash
-- Output:  key, row_count
--          latest_position  the `row_position` of the kept copy, if each copy is valid, stored and another version
with hashed_rows as (
    select
        *,
        hash(getvariable('hash_salt') || id_hash, keep_rule, migration_epoch) as record_hash,
        case keep_rule when 'arrival' then hash(digest) when 'version' then hash(version) end as version_hash
    from candidate_rows
)
select
    key,
    count(*) as row_count,
    case
        when bool_and(valid and deleted is null and not is_withheld) and count(distinct version_hash) = count(*)
        then coalesce(arg_max(row_position, version), arg_max(row_position, day_position))
    end as latest_position
from hashed_rows
anti join merged_keys using (key)
group by key
having bool_and(keep_rule is not null and gives_availability and not source_is_corrected)
    and min(record_hash) = max(record_hash)
