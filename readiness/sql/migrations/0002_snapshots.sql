-- Upgrades storage format 1 to format 2, which docs/storage-format.md describes. It only adds tables and nullable
-- columns, so the audit hashes of earlier commits stay valid. Times are microseconds since 1970 in UTC.

-- The key, in hex, of the HMACs that replace the hashes of erased records.
alter table ledger add column secret text;
alter table ledger add column last_format_1_commit bigint;
update ledger set last_format_1_commit = (select coalesce(max("commit"), 0) from commits);

-- The storage format of the process that wrote the commit. A trigger refuses an older one than `ledger.format`.
alter table commits add column format integer;

-- For a file that is read in parts, the hash of its Parquet footer. Its pages have their own checksums.
alter table files add column footer_sha256 text;

-- When a file was listed, which shows whether the read began after the end of its day.
alter table reads add column started_at bigint;
-- The `lineage` of the file whose start this file is a backup of, as during logrotate's `copytruncate`.
alter table reads add column original_source_id bigint;
-- For pushed content, JSON [first, last] pairs that cover each `assembled_at` that was in the future at the commit.
alter table reads add column future_assembly_ranges json;
create index reads_by_assembled_until on reads (dataset, assembled_until);

-- The check settings, as JSON, that apply from this commit on.
create table settings (
    "commit" bigint primary key references commits,
    dataset text not null,
    body text not null
);

-- The check settings at the time of this migration, which apply to the commits of format 1.
create table format_1_settings (
    dataset text primary key,
    body text not null
);

-- Like `decisions`, whose primary key allows only one withdrawal of a read. `kind` is `withdraw` or `restore`.
create table withdrawals (
    "commit" bigint not null references commits,
    dataset text not null,
    read bigint not null references reads,
    kind text not null,
    at bigint not null,
    lineage bigint not null,
    edition bigint not null,
    primary key (read, "commit")
);

-- The commits from `first_commit` up to this one, of every dataset, had a time in the future. They count as made at
-- `at`, one microsecond apart.
create table clock_corrections (
    "commit" bigint primary key references commits,
    dataset text not null,
    first_commit bigint not null,
    at bigint not null
);

-- The ids and contents that must not be stored again. `hmac` is that of an id hash or a digest. `prefix` is the first
-- 32 bits of that hash, so that an ingest computes the HMACs of few records.
create table erasures (
    "commit" bigint not null references commits,
    dataset text not null,
    prefix bigint not null,
    hmac text not null,
    primary key (dataset, hmac)
);
create index erasures_by_prefix on erasures (dataset, prefix);

-- The day has records that were deleted for being older than `cutoff`. The latest row of a day applies.
create table expirations (
    "commit" bigint not null references commits,
    dataset text not null,
    day date not null,
    cutoff bigint not null,
    primary key (dataset, day, "commit")
);

-- `day` repeats records of the earlier `first_day`, and changed none of its statuses. Unlike `links`, this is directed.
create table repeat_links (
    "commit" bigint not null references commits,
    dataset text not null,
    day date not null,
    first_day date not null,
    primary key (dataset, day, first_day)
);
