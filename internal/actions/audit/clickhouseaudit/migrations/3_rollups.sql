ALTER TABLE $db.audit$cluster
    ADD COLUMN IF NOT EXISTS decision_id String,
    ADD COLUMN IF NOT EXISTS requests Int64,
    ADD COLUMN IF NOT EXISTS refused Int64,
    ADD INDEX IF NOT EXISTS by_decision decision_id TYPE bloom_filter(0.001) GRANULARITY 1;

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
    seniority      UInt64 MATERIALIZED bitNot(toUInt64(toUnixTimestamp64Nano(recorded_at))) COMMENT 'Of two copies the earlier stays'
)
ENGINE = $engine(seniority)
ORDER BY (time, id)
TTL $traffic_ttl
SETTINGS non_replicated_deduplication_window = 1000, fsync_after_insert = 1, fsync_part_directory = 1;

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

CREATE VIEW IF NOT EXISTS $db.enforcement_by_decision$cluster AS
SELECT site, decision_id, rule, action, observed, subject_kind, max(a.network) AS network, campaign,
    argMax(a.subject_hash, time) AS subject_hash, min(time) AS first_minute, max(time) AS last_minute,
    sum(a.requests) AS requests, sum(a.refused) AS refused
FROM $db.audit AS a FINAL
WHERE kind = 'enforcement'
GROUP BY site, decision_id, rule, action, observed, subject_kind, campaign;

-- The 99th percentile of an hour's 3,600 seconds, idle ones included, is the 37th busiest.
CREATE VIEW IF NOT EXISTS $db.rates_by_site$cluster AS
SELECT site, toStartOfHour(time) AS hour, sum(arraySum(seconds)) AS requests,
    arrayReverseSort(groupArrayArray(seconds))[37] AS p99_per_second, max(arrayMax(seconds)) AS peak_per_second
FROM (
    SELECT site, time, sumForEach(per_second) AS seconds
    FROM $db.traffic FINAL WHERE NOT suspect
    GROUP BY site, time
)
GROUP BY site, hour;

CREATE VIEW IF NOT EXISTS $db.rates_by_route$cluster AS
SELECT site, route, toStartOfHour(time) AS hour, sum(arraySum(seconds)) AS requests,
    arrayReverseSort(groupArrayArray(seconds))[37] AS p99_per_second, max(arrayMax(seconds)) AS peak_per_second
FROM (
    SELECT site, route, time, sumForEach(per_second) AS seconds
    FROM $db.traffic FINAL WHERE NOT suspect
    GROUP BY site, route, time
)
GROUP BY site, route, hour;

CREATE VIEW IF NOT EXISTS $db.rates_by_tenant$cluster AS
SELECT site, tenant_hash, other_tenants, toStartOfHour(time) AS hour, sum(arraySum(seconds)) AS requests,
    arrayReverseSort(groupArrayArray(seconds))[37] AS p99_per_second, max(arrayMax(seconds)) AS peak_per_second
FROM (
    SELECT site, tenant_hash, other_tenants, time, sumForEach(per_second) AS seconds
    FROM $db.traffic FINAL WHERE NOT suspect AND (tenant_hash != '' OR other_tenants)
    GROUP BY site, tenant_hash, other_tenants, time
)
GROUP BY site, tenant_hash, other_tenants, hour;
