-- Random values are hashes of `row_key` and of a stream name, so they do not depend on DuckDB's threads.
create macro draw_uniform(row_key, stream) as (hash(xor(row_key, hash(stream))) + 0.5::double) / pow(2, 64);
create macro draw_normal(row_key, stream) as
    sqrt(-2 * ln(draw_uniform(row_key, stream))) * cos(2 * pi() * draw_uniform(row_key, stream || '-angle'));
create macro draw_lognormal(row_key, stream, median, sigma) as median * exp(sigma * draw_normal(row_key, stream));
create macro draw_pareto(row_key, stream, alpha) as pow(draw_uniform(row_key, stream), -1 / alpha);
-- A rank from 1 to `max_rank`, with a probability of about 1 / rank.
create macro draw_zipf(row_key, stream, max_rank) as floor(pow(max_rank + 1, draw_uniform(row_key, stream)))::bigint;
-- One of `categories`. Each is about `ratio` times as frequent as the one before it.
create macro draw_category(row_key, stream, categories, ratio) as
    categories[1 + floor(ln(draw_uniform(row_key, stream)) / ln(ratio))::bigint % len(categories)];
-- True with `probability`, whose log-odds are shifted by `shift`.
create macro draw_boolean(row_key, stream, probability, shift) as
    draw_uniform(row_key, stream) < 1 / (1 + (1 / probability - 1) * exp(-shift));

create macro format_time(event_time) as strftime(event_time, '%Y-%m-%dT%H:%M:%S.%gZ');

-- Each returns `value` unchanged, except on the day of its incident.
create macro inject_null(incident, value) as if(incident = 'NULL_FIELD', null, value);
create macro inject_unit_change(incident, value) as if(incident = 'UNIT_CHANGE', 0.001, 1) * value;
create macro inject_category(has_new_category, value, new_category) as if(has_new_category, new_category, value);
