-- A shop's orders: nested objects, a list of items, long-tailed categories, a counter and date parts.
select
    md5(row_key::varchar)::uuid as order_id,
    -- 2% come from clients that were offline, typically for an hour.
    format_time(arrival_time - to_seconds(
        draw_lognormal(row_key, 'lag', if(draw_boolean(row_key, 'late', 0.02, 0.4 * $late_noise), 3600, 2), 1.2)
    )) as created_at,
    sequence_number as invoice_number,
    arrival_time::date as business_date,
    dayname(arrival_time) as weekday,
    month(arrival_time) as month,
    host,
    {
        number: draw_zipf(row_key, 'customer', 5000000),
        country: draw_category(row_key, 'country', [
            'US', 'DE', 'GB', 'FR', 'CA', 'NL', 'ES', 'IT', 'AU', 'SE', 'PL', 'BR', 'JP', 'CH', 'AT', 'BE', 'DK', 'NO',
            'IE', 'PT', 'FI', 'NZ', 'MX', 'CZ', 'IN', 'SG', 'KR', 'ZA', 'IS', 'MT'
        ], 0.72 + 0.015 * $country_noise),
        is_new: draw_boolean(row_key, 'new', 0.25, 0.15 * $campaign_noise + 0.2 * weekend - 0.002 * day_index),
        loyalty_tier: if(
            draw_boolean(row_key, 'member', 0.4, -0.1 * $campaign_noise),
            draw_category(row_key, 'tier', ['bronze', 'silver', 'gold', 'platinum'], 0.3),
            null
        )
    } as customer,
    if(
        draw_boolean(row_key, 'mobile', 0.5, 0.1 * $channel_noise + 0.45 * weekend),
        draw_category(row_key, 'platform', ['ios', 'android'], 0.8),
        draw_category(row_key, 'platform', ['web', 'phone', 'kiosk'], 0.05)
    ) as channel,
    list_transform(range(least(12, floor(draw_pareto(row_key, 'items', 2.0))::int)), lambda item_index: {
        sku: 'SKU-' || draw_zipf(row_key, 'sku' || item_index, 20000),
        quantity: floor(draw_pareto(row_key, 'quantity' || item_index, 2.5))::int,
        unit_price: round(draw_lognormal(row_key, 'price' || item_index, 24 * exp(0.06 * $price_noise), 0.9), 2)
    }) as items,
    inject_null(incident, if(
        draw_boolean(row_key, 'discounted', 0.3, 0.2 * $campaign_noise),
        round(draw_lognormal(row_key, 'discount', 5 * exp(0.1 * $campaign_noise), 0.6), 2),
        null
    )) as discount,
    {
        method: inject_category(has_new_category, draw_category(
            row_key, 'method', ['card', 'paypal', 'wallet', 'transfer', 'voucher', 'cash'], 0.35 + 0.02 * $method_noise
        ), 'instalments'),
        duration_ms: round(inject_unit_change(
            incident, draw_lognormal(row_key, 'duration', 850 * exp(0.12 * $duration_noise), 0.7)
        ), 3),
        is_flagged: draw_boolean(row_key, 'flagged', 0.004, 0.5 * $fraud_noise)
    } as payment
from source_rows
