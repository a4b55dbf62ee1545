-- Upgrades storage format 2 to format 3, which docs/storage-format.md describes. It only adds a table and nullable
-- columns, so the audit hashes of earlier commits stay valid.

-- For an index file, the number of `rekey` commits before its keys were computed. Null stands for 0.
alter table files add column identity_epoch bigint;

-- The read's format, with its `csv` or `records_path` settings. Null for JSON lines.
alter table reads add column format_settings json;

-- The user accepted these anomalies of the day, a JSON list of [metric, path, HMAC of the group, observed value].
-- With `is_new_baseline`, later days are compared only with the days from this one on.
create table acknowledgements (
    "commit" bigint primary key references commits,
    dataset text not null,
    day date not null,
    anomalies json not null,
    is_new_baseline boolean not null
);
