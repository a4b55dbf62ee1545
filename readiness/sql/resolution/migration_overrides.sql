-- Purpose: Keep content in the migration epoch in which it was first valid; its rows are migrated when they are read.
--          A contract from another epoch would reject it for its old form, or take its old unit for the new one, so
--          that validation is ignored, unless the user has declared that the source is in the new form.
-- Terms:   An index row describes one line that a read (one attempt to read a source) validated. `row_position`
--          identifies it and sorts by read. A contract is a versioned schema with rules, and a migration converts rows
--          between two versions. Contracts share a migration epoch unless a migration separates them. `new_form_at` is
--          when the user declared a read's content to be already migrated. `content_hash` is that of the record.
-- Inputs:  bucket_rows  the index rows being resolved
--          as_of_times  the times at which to resolve each key
--          withdrawals  the periods in which reads are withdrawn
--          variable `has_migration`  false if all reads have one migration epoch
-- Output:  as_of_time
--          ignored_position   the `row_position` of an index row from another epoch than its content's
--          override_position  that of the content's latest index row in its own epoch, to use instead
with
scoped_rows as (
    -- Without an id, equal lines are the same content only within one source.
    select *, coalesce(id_hash, encode(source_id::text)) as content_scope from bucket_rows
),
rows_with_content_epoch as (
    select
        as_of_time, content_hash, content_scope, row_position, migration_epoch,
        max(row_position) over (partition by as_of_time, content_hash, content_scope, migration_epoch)
            as latest_in_epoch,
        coalesce(
            arg_max(migration_epoch, new_form_at) filter (new_form_at <= as_of_time) over same_content,
            arg_min(migration_epoch, row_position) filter (valid) over same_content
        ) as content_epoch
    from scoped_rows join as_of_times using (key)
    anti join withdrawals
        on withdrawals.read_id = scoped_rows.read and withdrawn_at <= as_of_time and as_of_time < restored_at
    -- With a constant, the planner drops the whole stage.
    where getvariable('has_migration') and effective_at <= as_of_time
    window same_content as (partition by as_of_time, content_hash, content_scope)
)
select
    as_of_time,
    row_position as ignored_position,
    max(latest_in_epoch) filter (migration_epoch = content_epoch) over (
        partition by as_of_time, content_hash, content_scope
    ) as override_position
from rows_with_content_epoch
qualify migration_epoch <> content_epoch
