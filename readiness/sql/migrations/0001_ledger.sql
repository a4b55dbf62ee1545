-- Creates storage format 1, which docs/storage-format.md describes.
-- Times are microseconds since 1970 in UTC. Rows are only ever added, except in `ledger` and `progress`.

-- One row. The object store holds the same id.
create table ledger (
    id text not null,
    format integer not null
);

create table commits (
    "commit" bigint primary key,
    dataset text not null,
    at bigint not null,
    action text not null,
    contract text not null
);
create index commits_by_dataset on commits (dataset, "commit");

create table contracts (
    "commit" bigint not null references commits,
    dataset text not null,
    sha256 text not null,
    parent text,
    body text not null,
    primary key (dataset, sha256)
);

-- One row for each attempt to read a source. `lineage` identifies the source, and `edition` a sequence of its reads
-- between which it only grew.
create table reads (
    id bigint primary key,
    "commit" bigint not null references commits,
    dataset text not null,
    day date not null,
    store text not null,
    state text not null,
    hint text,
    provenance text,
    token bigint not null unique,
    contract text not null,
    ingested_at bigint,
    effective_at bigint not null,
    lineage bigint not null,
    edition bigint not null,
    change text not null,
    dropped bigint not null,
    start bigint not null,
    size bigint not null,
    sha256 text,
    resume_byte bigint not null,
    resume_line bigint not null,
    resume_sha256 text,
    head_sha256 text,
    opened bigint not null,
    damaged bigint not null,
    damaged_at json not null,
    torn boolean not null,
    damaged_earlier bigint not null,
    assembled_until bigint,
    timed bigint not null,
    out_of_order bigint not null,
    future_dated bigint not null,
    supplied boolean not null,
    delivery text,
    position text,
    manifest json
);
create index reads_by_day on reads (dataset, day);
create index reads_by_lineage on reads (dataset, lineage, id);
create index reads_by_delivery on reads (dataset, delivery);

-- `withdraw` a read; `replace` or `add`, for the rewrite that a read found; or `overrule`, for a read whose
-- validation results supersede those from before a contract migration.
create table decisions (
    "commit" bigint not null references commits,
    dataset text not null,
    read bigint not null references reads,
    kind text not null,
    at bigint not null,
    lineage bigint not null,
    edition bigint not null,
    primary key (read, kind)
);

-- `kind` is index, rows, quarantine or keys.
create table files (
    path text primary key,
    "commit" bigint not null references commits,
    dataset text not null,
    day date,
    kind text not null,
    part bigint,
    contract text not null,
    created_at bigint not null,
    size bigint not null,
    sha256 text not null
);
create index files_by_day on files (dataset, day);
create index files_by_kind on files (dataset, kind, "commit");

create table removals (
    path text primary key references files,
    "commit" bigint not null references commits,
    dataset text not null
);

-- Days that share a key, in both directions. A day's snapshot reads only its own index files and theirs.
create table links (
    "commit" bigint not null references commits,
    dataset text not null,
    day date not null,
    other date not null,
    primary key (dataset, day, other)
);

-- The days whose report a commit may have changed, and whether their rows too.
create table touched (
    "commit" bigint not null references commits,
    dataset text not null,
    day date not null,
    rows_too boolean not null,
    primary key (dataset, day, "commit")
);

create table audit (
    "commit" bigint primary key,
    entry text not null,
    sha256 text not null
);

-- The cursors of the post-commit tasks: deleting files, publishing, alerting.
create table progress (
    dataset text not null,
    task text not null,
    subject text not null,
    "commit" bigint not null,
    note text not null,
    primary key (dataset, task, subject)
);
