-- Counts the copies that a rewritten file had in its earlier generations, and that generation $generation_id lacks.
-- A generation is a sequence of reads between which the file only grew. Withdrawn content does not count.
-- Terms:   An index row describes one line that a read (one attempt to read a source) validated. `token` and `read`
--          both identify the read. A copy is one occurrence of a content, which `digest` and `exact_digest` identify;
--          see `resolution/bucket_rows.sql`. A withdrawn read is one that the user has revoked.
-- Inputs:  source_index_rows (index rows of the file's reads);
--          source_reads (token, read, source_generation_id, generation_commit, last_covered_commit, is_undecided).
--          last_covered_commit is 0 unless the read is withdrawn; its content is then ignored in the generations that
--          began (generation_commit) by that commit. is_undecided marks the generations since the user last chose to
--          discard (`replace`) or keep (`add`) dropped copies.
-- Output:  dropped_copy_count
with
lines as (
    select
        source_generation_id,
        generation_commit,
        line,
        arg_max(digest, read) as digest,
        arg_max(exact_digest, read) as exact_digest,
        max(last_covered_commit) as last_covered_commit,
        bool_or(is_undecided) as is_undecided
    from source_index_rows
    join source_reads using (token)
    group by all
),
first_exact_digests as (
    select digest, arg_min(exact_digest, (generation_commit, line)) as first_exact_digest
    from lines semi join (from lines where exact_digest <> '') using (digest)
    group by digest
),
contents as (
    select
        source_generation_id,
        generation_commit,
        digest || coalesce(exact_digest, first_exact_digest, ''::blob) as content_hash,
        count(*) as copy_count,
        max(last_covered_commit) as last_covered_commit,
        bool_or(is_undecided) as is_undecided
    from lines left join first_exact_digests using (digest)
    group by all
),
differences as (
    select
        max(copy_count) filter (is_undecided)
            - coalesce(max(copy_count) filter (source_generation_id = $generation_id), 0) as dropped_count
    from (from contents qualify generation_commit > max(last_covered_commit) over (partition by content_hash))
    group by content_hash
)
select coalesce(sum(dropped_count), 0) as dropped_copy_count from differences where dropped_count > 0
