-- Purpose: Add each line's content, and drop withdrawn content from its source, whichever read of that source found it.
--          A generation that began after the `last_covered_commit` of a withdrawal is a correction, and is retained.
-- Terms:   An index row describes one line that a read (one attempt to read a source) validated. It is in effect if its
--          read had taken effect at `as_of_time`, and withdrawn if the user had revoked that read. A source generation
--          is a sequence of reads between which the source was only appended to. A copy is one occurrence of a record,
--          and `content_hash` identifies its content.
-- Inputs:  source_lines                  one row for each line of a source generation at each as_of_time
--          bucket_rows                   the index rows being resolved
--          variable `copy_scoped_codes`  the codes of findings that belong to one copy and not to its content
-- Output:  the remaining `source_lines`, with
--          content_hash, id_hash           from the line's latest index row in effect, or else from its first
--          has_copy_scoped_finding
--          occurrence                numbers the lines with one content within a source generation, from 1
select
    source_lines.*, content_hash, id_hash,
    -- `findings` is JSON text, in which a code is a quoted string.
    findings is not null and len(
        list_filter(getvariable('copy_scoped_codes'), lambda code: contains(findings, '"' || code || '"'))
    ) > 0 as has_copy_scoped_finding,
    row_number() over (
        partition by as_of_time, source_lines.source_generation_id, content_hash order by source_lines.line
    ) as occurrence
from source_lines
join bucket_rows on bucket_rows.row_position = coalesce(validated_position, first_position)
qualify source_lines.generation_commit
    > coalesce(max(last_covered_commit) over (partition by as_of_time, source_lines.source_id, content_hash), -1)
