-- Reviews ask for a kind and a span, so rows are in that order. Copies that racing writers send have the same time, so they still meet.
-- The table has no partitions: copies of a row must meet to be merged, and a log's dates can be anything.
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
    recorded_at  DateTime64(9, 'UTC') DEFAULT now64(9, 'UTC'),
    seniority    UInt64 MATERIALIZED bitNot(toUInt64(toUnixTimestamp64Nano(recorded_at))) COMMENT 'Of two copies the earlier stays',
    INDEX by_id       id           TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_subject  subject_hash TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_user     user_hash    TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_device   device_hash  TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_campaign campaign     TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_expiry   expires      TYPE minmax GRANULARITY 1
)
ENGINE = $engine(seniority)
ORDER BY (kind, time, id)
TTL $ttl
SETTINGS non_replicated_deduplication_window = 1000, fsync_after_insert = 1, fsync_part_directory = 1;
