-- Defines the scope within which identical copies (occurrences) of a record expire together.
-- Without an id, an equal line in another source is another record. Under `latest_by: {arrival: true}`, a content can
-- return as a new version, so each line expires by itself. A source generation is a sequence of reads between which the
-- source only grew.
create or replace temp macro get_content_scope(
    id_hash, keep_rule, source_id, source_generation_id, idempotency_key, line
) as
    case
        when id_hash is null then hash(source_id)
        when keep_rule = 'arrival' then hash(source_generation_id, hash(idempotency_key), hash(line))
        else 0
    end
