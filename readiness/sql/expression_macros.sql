-- The functions that compiled rules, migrations and `erase` conditions call. `v`, `a` and `b` are JSON values.
-- An error is raised by a failing cast, because TRY does not accept `error()`.

create macro _rd_require_finite(x) as case when (try_cast(x as double) * 0)::integer is distinct from 1 then x end;
create macro _rd_finite_or_null(x) as case when isfinite(try_cast(x as double)) is not false then x end;

-- DuckDB reads neither a comma before the fraction nor a space before the offset.
create macro _rd_normalize_time(x) as replace(replace(replace(upper(x), ',', '.'), ' +', '+'), ' -', '-');
create macro _rd_parse_time(x, zone_name) as case
    when regexp_matches(upper(x), ':\d\d([.,]\d+)? ?(Z|UTC|[+-][\d:]+)$') then _rd_normalize_time(x)::timestamptz
    else timezone(zone_name, _rd_normalize_time(x)::timestamp)
end;

-- `to_json` would round a decimal to a double.
create macro _rd_to_json(x) as
    case when regexp_full_match(typeof(x), 'JSON|DECIMAL.*\)') then x::text::json else to_json(x) end;
create macro _rd_is_number(v) as json_type(v) in ('BIGINT', 'UBIGINT', 'DOUBLE');
-- Text that no cast accepts, or null for null.
create macro _rd_type_error(v) as 'unexpected ' || nullif(json_type(v), 'NULL');

create macro _rd_unwrap_null(v) as case when v::text <> 'null' then v end;
create macro _rd_text(v) as case json_type(v) when 'VARCHAR' then v ->> '$' else nullif(v::text, 'null') end;
-- An integer that a double would round is an error too.
create macro _rd_number(v) as case
    when not _rd_is_number(v)
        or regexp_full_match(v::text, '-?\d{16,}') and printf('%.0f', v::double) <> v::text
    then _rd_type_error(v)::double
    else v::double
end;
create macro _rd_integer(v) as
    case when regexp_full_match(v::text, '-?\d+(\.0+)?') then v::bigint else _rd_type_error(v)::bigint end;
create macro _rd_boolean(v) as case json_type(v) when 'BOOLEAN' then v::boolean else _rd_type_error(v)::boolean end;
create macro _rd_list(v) as case json_type(v) when 'ARRAY' then v::json[] else _rd_type_error(v)::json[] end;
create macro _rd_length(v) as case json_type(v)
    when 'ARRAY' then json_array_length(v)::bigint
    when 'OBJECT' then len(json_keys(v))
    else length(_rd_text(v))
end;

-- Text that is equal for two values if and only if they are equal. Adding 0 turns -0.0 into 0.0.
create macro _rd_equality_key(v) as case
    when v::text = 'null' then null
    when regexp_full_match(v::text, '"[^\\]*"|-?[1-9]\d*') then v::text
    when not _rd_is_number(v)
        then regexp_replace(json_normalize(v), '("(?:[^"\\]|\\.)*")|\.0\b', '\1', 'g')
    -- A whole number with a decimal point, or more digits than a double has.
    when regexp_full_match(v::text, '-?([1-9]\d*\.0+|[0.]*[1-9](\.?\d){17,})')
        then regexp_replace(v::text, '\.0+$|(\.\d*[1-9])0+$', '\1')
    when v::double % 1 = 0 then printf('%.0f', v::double + 0)
    else to_json(v::double)::text
end;
create macro _rd_normalize(v) as _rd_equality_key(v)::json;
create macro _rd_normalize_items(items) as
    list_transform(list_transform(items, lambda _rd_item: _rd_to_json(_rd_item)), lambda _rd_item: _rd_normalize(_rd_item));
create macro _rd_contains(v, b) as case json_type(v)
    when 'ARRAY' then list_contains(_rd_normalize_items(v::json[]), _rd_normalize(b))
    when 'OBJECT' then list_contains(json_keys(v), _rd_text(b))
    else contains(_rd_text(v), _rd_text(b))
end;

create macro _rd_order(x, y) as case when x < y then -1 when x > y then 1 when x = y then 0 end;
create macro _rd_whole_number(v) as
    case when contains(lower(v::text), 'e') then v::double::bignum else split_part(v::text, '.', 1)::bignum end;
-- Returns -1, 0 or 1. Numbers that round to one double are compared by their digits.
create macro _rd_compare(a, b) as case
    when _rd_is_number(a) and _rd_is_number(b) then case
        when a::double <> b::double then sign(a::double - b::double)
        when abs(a::double) < 9e15 then sign(a::text::decimal(38, 20) - b::text::decimal(38, 20))
        else sign((_rd_whole_number(a) - _rd_whole_number(b))::double)
    end
    when json_type(a) || json_type(b) in ('VARCHARVARCHAR', 'BOOLEANBOOLEAN') then _rd_order((a ->> '$'), (b ->> '$'))
    else (_rd_type_error(a) || _rd_type_error(b))::integer
end;
