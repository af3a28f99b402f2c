-- A row that came back from the archive is not archived again.
ALTER TABLE $db.audit$cluster ADD COLUMN IF NOT EXISTS restored Bool;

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
