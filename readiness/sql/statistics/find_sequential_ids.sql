-- Finds where the ids of records that are declared `measured` are a counter, in decimal or in hexadecimal: at least
-- three ids, with 90% of the gaps between them equal to 1.
-- Inputs:  resolved_records; $by_day, which is false to test only the whole range
-- Output:  day, which is null for the whole range
with
ids as (
    select day, replace(id, '-', '') as id from resolved_records where provenance = 'measured' and status = 'kept'
),
numbers as (
    select day, 16 as base, try_cast('0x' || right(id, 15) as bigint) as number from ids
    union all
    select day, 10, try_cast(regexp_extract(id, '[0-9]{1,18}$') as bigint) from ids
),
grouped_numbers as (
    select day, base, number from numbers where $by_day
    union all
    select null, base, number from numbers
),
-- Sequential numbers fall in few blocks of 256. Random ids are filtered out here, without being sorted.
dense_groups as (
    select day, base from grouped_numbers group by all
    having approx_count_distinct(number >> 8) <= 0.5 * count(*) + 2 and count(*) >= 3
),
gaps as (
    select day, base, number - lag(number) over (partition by day, base order by number) as gap
    from grouped_numbers
    where exists (
        from dense_groups
        where dense_groups.day is not distinct from grouped_numbers.day and dense_groups.base = grouped_numbers.base
    )
)
select distinct day from gaps group by day, base having 10 * count(*) filter (gap = 1) >= 9 * (count(*) - 1)
