-- Purpose: Resolve each key at every time at which its status can have changed. Used in place of `as_of_times`.
-- Terms:   An index row describes one line that a read (one attempt to read a source) validated. `key` is a 64-bit hash
--          of the record's id or, without one, of its content. A status can change when a read takes effect
--          (`effective_at`), when a later read gives a record its availability (first valid ingestion time), or when
--          the user withdraws, restores or replaces a read, or declares it already migrated (`new_form_at`). A read
--          with a caller's timestamp can change it again at its `committed_at`.
-- Inputs:  bucket_rows            the index rows being resolved
--          later_reads            the reads that can give those rows a delayed availability
--          reads                  one row for each usable read
--          withdrawals            the periods in which reads are withdrawn
--          replacements           the periods in which reads are replaced
--          variable `as_of_time`  the last time to list
-- Output:  key, as_of_time
with
decision_times as (
    select source_id, new_form_at as decided_at from reads
    union select source_id, unnest([replaced_at, reverted_at]) from replacements
    union select source_id, unnest([withdrawn_at, restored_at]) from withdrawals
),
change_times as (
    select key, effective_at as as_of_time from bucket_rows
    union select key, committed_at from bucket_rows
    union select key, ingested_at from later_reads where gives_availability
    union select key, decided_at from bucket_rows join decision_times using (source_id)
    union select key, getvariable('as_of_time') from bucket_rows
)
select key, as_of_time from change_times where as_of_time <= getvariable('as_of_time')
