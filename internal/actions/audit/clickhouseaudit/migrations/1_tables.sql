-- Reviews ask for a kind and a span, so rows are in that order. Copies that racing writers send have the same time, so they still meet.
-- The table has no partitions: copies of a row must meet to be merged, and a log's dates can be anything.
-- Projections are sums beside each part, for reviews of long spans. They are made anew whenever rows are merged or deleted.
CREATE TABLE IF NOT EXISTS $db.audit$cluster (
    id           String,
    kind         LowCardinality(String),
    time         DateTime64(9, 'UTC'),
    site         LowCardinality(String),
    trace_id     String,
    subject_kind LowCardinality(String),
    network      String,
    key_id       LowCardinality(String),
    subject_hash String,
    user_hash    String,
    device_hash  String,
    campaign     String,
    members      Int64,
    action       LowCardinality(String),
    expires      Nullable(DateTime64(9, 'UTC')),
    observed     Bool,
    strike       Int64,
    guard        LowCardinality(String),
    author       String,
    detector     LowCardinality(String),
    rule         LowCardinality(String),
    score        Float64,
    summary      String,
    reasons      String,
    routes       Array(String),
    agent_family LowCardinality(String),
    status_2xx   Int64,
    status_3xx   Int64,
    status_4xx   Int64,
    status_5xx   Int64,
    message_type String,
    latency_ms   Float64,
    decision_id  String,
    requests     Int64,
    refused      Int64,
    restored     Bool COMMENT 'A row that came back from the archive is not archived again',
    recorded_at  DateTime64(9, 'UTC') DEFAULT now64(9, 'UTC'),
    seniority    UInt64 MATERIALIZED bitNot(toUInt64(toUnixTimestamp64Nano(recorded_at))) COMMENT 'Of two copies the earlier stays',
    INDEX by_id       id           TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_subject  subject_hash TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_user     user_hash    TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_device   device_hash  TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_campaign campaign     TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_expiry   expires      TYPE minmax GRANULARITY 1,
    INDEX by_decision decision_id  TYPE bloom_filter(0.001) GRANULARITY 1,
    PROJECTION by_hour (
        SELECT count(), sum(requests), sum(refused), max(members), max(time), argMax(id, time)
        GROUP BY kind, intDiv(toUnixTimestamp64Second(time), 3600), site, campaign, subject_kind, rule, action, observed, guard
    ),
    PROJECTION by_minute (
        SELECT count(), sum(requests), sum(refused), max(members)
        GROUP BY kind, intDiv(toUnixTimestamp64Second(time), 60), site, campaign, detector, rule, action, observed, guard
    )
)
ENGINE = $engine(seniority)
ORDER BY (kind, time, id)
TTL $ttl
SETTINGS non_replicated_deduplication_window = 1000, fsync_after_insert = 1, fsync_part_directory = 1,
    deduplicate_merge_projection_mode = 'rebuild', lightweight_mutation_projection_mode = 'rebuild';

CREATE TABLE IF NOT EXISTS $db.traffic$cluster (
    id             String,
    time           DateTime64(9, 'UTC') CODEC(Delta, ZSTD),
    site           LowCardinality(String),
    route          LowCardinality(String),
    key_id         LowCardinality(String),
    tenant_hash    String,
    other_tenants  Bool,
    suspect        Bool,
    requests       Int64,
    per_second     Array(UInt32) CODEC(ZSTD),
    refused        Int64,
    status_2xx     Int64,
    status_3xx     Int64,
    status_4xx     Int64,
    status_5xx     Int64,
    request_bytes  Int64,
    response_bytes Int64,
    timed          Int64,
    duration_us    Int64,
    recorded_at    DateTime64(9, 'UTC') DEFAULT now64(9, 'UTC'),
    seniority      UInt64 MATERIALIZED bitNot(toUInt64(toUnixTimestamp64Nano(recorded_at))) COMMENT 'Of two copies the earlier stays',
    PROJECTION by_hour (
        SELECT sum(requests), sum(requests * suspect), sum(status_5xx), sum(refused), sum(refused * suspect)
        GROUP BY intDiv(toUnixTimestamp64Second(time), 3600), site, route
    )
)
ENGINE = $engine(seniority)
ORDER BY (time, id)
TTL $traffic_ttl
SETTINGS non_replicated_deduplication_window = 1000, fsync_after_insert = 1, fsync_part_directory = 1,
    deduplicate_merge_projection_mode = 'rebuild', lightweight_mutation_projection_mode = 'rebuild';

CREATE TABLE IF NOT EXISTS $db.vectors$cluster (
    id           String,
    time         DateTime64(9, 'UTC') CODEC(Delta, ZSTD),
    site         LowCardinality(String),
    subject_kind LowCardinality(String),
    network      String,
    key_id       LowCardinality(String),
    subject_hash String,
    rule         LowCardinality(String),
    features     Map(LowCardinality(String), Float32),
    recorded_at  DateTime64(9, 'UTC') DEFAULT now64(9, 'UTC'),
    seniority    UInt64 MATERIALIZED bitNot(toUInt64(toUnixTimestamp64Nano(recorded_at))) COMMENT 'Of two copies the earlier stays'
)
ENGINE = $engine(seniority)
ORDER BY (time, id)
TTL $vectors_ttl
SETTINGS non_replicated_deduplication_window = 1000, fsync_after_insert = 1, fsync_part_directory = 1;

-- Each levee leaves out of its inserts the rows of these hashes up to these times.
CREATE TABLE IF NOT EXISTS $db.forgotten$cluster (
    hash       String,
    up_to      DateTime64(9, 'UTC'),
    kept_until DateTime64(9, 'UTC')
)
ENGINE = $engine(up_to)
ORDER BY hash
TTL toDateTime(least(toUnixTimestamp64Second(kept_until), 4294967295), 'UTC')
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- A batch is the rows whose time, expires and recorded_at are all before its cutoff.
CREATE TABLE IF NOT EXISTS $db.archive_batches$cluster (
    name   String,
    cutoff DateTime64(9, 'UTC'),
    ended  UInt8,
    noted  DateTime('UTC') DEFAULT now()
)
ENGINE = $engine(ended)
ORDER BY name
TTL noted + INTERVAL 30 DAY;

-- Of the levees that want to archive, the one that asked first does.
CREATE TABLE IF NOT EXISTS $db.archive_claims$cluster (
    claim String,
    ended UInt8,
    noted DateTime64(9, 'UTC') DEFAULT now64(9, 'UTC')
)
ENGINE = $engine
ORDER BY (claim, noted)
TTL toDateTime(noted) + INTERVAL 7 DAY;
