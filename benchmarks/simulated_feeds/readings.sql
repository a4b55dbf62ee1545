-- Outdoor sensors: flat records, an integer id, epoch times, many late events, and values that follow the weather.
select
    sequence_number as reading_id,
    -- 12% were buffered on the device, typically for three hours.
    epoch_ms(arrival_time - to_seconds(
        draw_lognormal(row_key, 'lag', if(draw_boolean(row_key, 'late', 0.12, 0.3 * $late_noise), 10800, 5), 1)
    )) as timestamp,
    year(arrival_time) as year,
    dayofyear(arrival_time) as day_of_year,
    hour(arrival_time) as hour,
    host,
    host || '-' || (row_key % (15 + day_index // 20)) as device,
    round(
        4 - 9 * cos(2 * pi() * day_of_year / 365) - 4 * cos(2 * pi() * (hour - 3) / 24)
        + 2.5 * $temperature_noise + 1.5 * draw_normal(row_key, 'temperature'),
        1
    ) as temperature_c,
    least(100, round(72 + 6 * $humidity_noise + 10 * draw_normal(row_key, 'humidity')))::int as humidity_percent,
    if(
        draw_boolean(row_key, 'calm', 0.15, -0.4 * $wind_noise),
        0,
        round(draw_lognormal(row_key, 'wind', 3 * exp(0.25 * $wind_noise), 0.5), 1)
    ) as wind_speed,
    inject_null(incident, if(
        draw_boolean(row_key, 'battery', 0.97, 0.3 * $battery_noise),
        round(3.6 - 0.002 * day_index + 0.05 * draw_normal(row_key, 'voltage'), 2),
        null
    )) as battery_volts,
    round(-88 + $signal_noise + 7 * draw_normal(row_key, 'signal'))::int as signal_dbm,
    -- A cumulative counter for each device.
    round((epoch(arrival_time) - 1.7e9) / 3600 * (1 + hash(device) % 100 / 50), 1) as energy_wh,
    round(inject_unit_change(
        incident, draw_lognormal(row_key, 'uplink', 2400 * exp(-0.1 * $signal_noise), 0.8)
    ))::int as uplink_ms,
    inject_category(has_new_category, draw_category(
        row_key, 'quality', ['good', 'estimated', 'suspect', 'calibrating'], 0.07 * exp(0.25 * $quality_noise)
    ), 'unknown') as quality,
    'v2' as protocol
from source_rows
