-- One row for each record of $day, as the input of a feed's query.
-- $hour_offsets has the index of each hour's first record, and then the record count.
select
    $first_sequence_number + row_index as sequence_number,
    hash(xor($feed_key::ubigint, hash(sequence_number))) as row_key,
    $day::date + to_seconds(3600 * (hour + draw_uniform(row_key, 'arrival'))) as arrival_time,
    -- 0 for a weekday, and 1 for Saturday and Sunday.
    (isodow($day::date) > 5)::int as weekend,
    $day_index as day_index,
    -- The hosts have about 37%, 33% and 30% of the records.
    $hosts[1 + floor(3 * pow(draw_uniform(row_key, 'host'), 1.1 + 0.04 * $host_noise))::int] as host,
    $incident::varchar as incident,
    draw_uniform(row_key, 'incident') < $new_category_share as has_new_category
from (select hour, unnest(range($hour_offsets[hour + 1], $hour_offsets[hour + 2])) as row_index from range(24) t(hour))
