-- The Dagster table `conflict_index`: the copies of $day whose id has other copies. Each row names only one other
-- copy, since all pairs would be quadratic in a large group.
-- Terms:   A copy is one occurrence of a record, located by `read` (the id of an ingestion attempt) and `line`. Copies
--          of one id conflict if their content hashes differ; otherwise all but the first are repeats. Under the
--          contract's `latest_by`, only copies of the latest version can conflict, and they supersede the others.
-- Input:   resolved_records (one row for each copy of a record, with its status), including other days
with
live_copies as (
    select id_hash, id, digest, exact_digest, day, read, line, status
    from resolved_records
    where id_hash is not null and status <> 'deleted'
),
duplicated_copies as (
    select
        *,
        -- Storage format 1 has no `exact_digest`.
        digest || coalesce(
            exact_digest, arg_min(exact_digest, (read, line)) over (partition by digest), ''::blob
        ) as content_hash,
        if(status = 'conflict', null, content_hash) as compared_group,
        {'day': day, 'read': read, 'line': line, 'digest': digest, 'content_hash': content_hash} as this_copy
    from live_copies
    where id_hash in (select id_hash from live_copies group by id_hash having count(*) > 1)
),
with_earliest as (
    select
        *,
        min(this_copy) over (partition by id_hash, compared_group) as earliest_copy,
        min(this_copy) filter (status in ('kept', 'conflict')) over same_id as latest_version,
        min(this_copy) filter (status = 'superseded') over same_id as superseded_version,
        count(*) over same_id as copies
    from duplicated_copies
    window same_id as (partition by id_hash)
),
-- `other` is the earliest copy, for each copy that conflicts with it or repeats it (`names_earliest`). For that copy and
-- its equals, `other` is the first copy with `names_earliest`. The latest and the superseded versions name each other.
with_other as (
    select
        *,
        if(status = 'conflict', content_hash <> earliest_copy.content_hash, this_copy <> earliest_copy)
            as names_earliest,
        case
            when status in ('conflict', 'repeat', 'superseded') then status
            when status = 'kept' and superseded_version is not null then 'latest'
            else 'first'
        end as relation,
        case
            when relation = 'superseded' then latest_version
            when relation = 'latest' then superseded_version
            when names_earliest then earliest_copy
            else min(this_copy) filter (names_earliest) over (partition by id_hash, compared_group)
        end as other
    from with_earliest
)
select
    id,
    read,
    line,
    lower(hex(digest)) as digest,
    relation,
    copies,
    other.day as other_day,
    other.read as other_read,
    other.line as other_line,
    lower(hex(other.digest)) as other_digest
from with_other
where day = $day
