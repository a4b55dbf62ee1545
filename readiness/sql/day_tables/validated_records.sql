-- The Dagster table `validated_records`: one row for each copy of $day. A deleted copy does not show its digest.
-- Terms:   A copy is one occurrence of a record, located by `read` (the id of an ingestion attempt) and `line`.
--          `digest` is its content hash, and `findings` are its validation errors and warnings.
-- Input:   resolved_records (one row for each copy of a record, with its status)
select
    read,
    line,
    id,
    if(status <> 'deleted', lower(hex(digest)), null) as digest,
    valid,
    status = 'deleted' as deleted,
    findings
from resolved_records
where day = $day
