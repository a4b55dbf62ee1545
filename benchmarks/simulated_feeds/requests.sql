-- An API's access log: heavy-tailed numbers, rare errors, long-tailed categories, and a counter that resets.
select
    printf('%016x', row_key) as request_id,
    format_time(arrival_time - to_seconds(draw_lognormal(row_key, 'lag', 0.3, 1))) as timestamp,
    host,
    (epoch(arrival_time) + hash(host) % 1000000)::bigint % (86400 * 17) as uptime_s,
    draw_boolean(row_key, 'failed', 0.008, 0.5 * $error_noise) as is_error,
    {
        method: draw_category(
            row_key, 'method', ['GET', 'POST', 'PUT', 'DELETE', 'HEAD', 'OPTIONS'],
            0.25 + 0.02 * $method_noise - 0.06 * weekend
        ),
        route: '/v1/resource-' || draw_zipf(row_key, 'route', 150),
        status: if(
            is_error,
            draw_category(row_key, 'status', [500, 503, 502, 504], 0.4),
            draw_category(row_key, 'status', [200, 304, 404, 201, 401, 429], 0.2 + 0.02 * $status_noise)
        ),
        response_bytes: (300 * exp(0.08 * $size_noise) * draw_pareto(row_key, 'bytes', 1.1))::bigint
    } as http,
    if(is_error, 'upstream failed after ' || draw_zipf(row_key, 'attempts', 5) || ' attempts', null) as error,
    draw_boolean(row_key, 'cached', 0.35, 0.2 * $cache_noise) as is_cached,
    -- Bimodal, with a Pareto tail.
    round(inject_unit_change(incident, draw_pareto(row_key, 'tail', 1.8) * draw_lognormal(
        row_key, 'latency', if(is_cached, 4, 60 * exp(0.15 * $latency_noise - 0.15 * weekend)), 0.5
    )), 4) as latency_ms,
    {
        account: inject_null(incident, if(
            draw_boolean(row_key, 'authenticated', 0.85, 0.15 * $account_noise - 0.6 * weekend),
            'acct_' || draw_zipf(row_key, 'account', 3000 + 20 * day_index),
            null
        )),
        sdk: inject_category(has_new_category, draw_category(
            row_key, 'sdk', ['python', 'node', 'go', 'java', 'curl', 'ruby', 'php', 'dotnet', 'rust', 'elixir'],
            0.5 + 0.03 * $sdk_noise
        ), 'kotlin'),
        address: printf('10.%d.%d.%d', row_key % 4, (row_key >> 8) % 256, (row_key >> 16) % 256)
    } as client
from source_rows
