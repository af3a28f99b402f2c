-- Revoking an order lifts nothing but that order. An undo and a trial's withdrawal have a row for each subject and site.
CREATE VIEW IF NOT EXISTS $db.lifted_decisions$cluster AS
SELECT d.id AS id, d.time AS time, d.site AS site, d.subject_kind AS subject_kind, d.network AS network,
    d.subject_hash AS subject_hash, d.campaign AS campaign, d.action AS action, d.observed AS observed,
    d.expires AS expires, d.rule AS rule, d.summary AS summary,
    p.time AS lifted_at, p.author AS lifted_by, p.summary AS lift_reason, p.rule AS lift_rule
FROM (
    SELECT *, arrayJoin([subject_hash, concat('campaign:', campaign)]) AS target
    FROM $db.audit FINAL WHERE kind = 'decision' AND action != 'allow'
) AS d
INNER JOIN (
    SELECT time, site, author, rule, summary, rule IN ('manual.undo', 'manual.withdraw') AS narrow,
        if(subject_kind = 'campaign' AND NOT narrow, concat('campaign:', campaign), subject_hash) AS target
    FROM $db.audit FINAL WHERE kind = 'pardon'
) AS p ON d.target = p.target
WHERE (p.site = '*' AND NOT p.narrow OR p.site = d.site) AND p.time >= d.time AND p.time < d.expires
    AND (p.rule != 'manual.revoke' OR d.detector = 'manual' AND p.site = d.site)
    AND (p.rule != 'manual.withdraw' OR d.detector != 'manual')
ORDER BY lifted_at
LIMIT 1 BY id;

-- An undo and a withdrawal call nobody innocent.
CREATE VIEW IF NOT EXISTS $db.pardoned_decisions$cluster AS
SELECT id, time, site, subject_kind, network, subject_hash, campaign, action, observed, expires, rule, summary,
    lifted_at AS pardoned_at, lifted_by AS pardoned_by, lift_reason AS pardon_reason
FROM $db.lifted_decisions
WHERE lift_rule NOT IN ('manual.undo', 'manual.withdraw');

-- Of a person's orders on one subject and site, only the latest holds.
CREATE VIEW IF NOT EXISTS $db.suspects_now$cluster AS
SELECT site, subject_kind, network, subject_hash, campaign, action, observed, time, expires, strike, rule, score, summary, id
FROM $db.audit FINAL
WHERE kind = 'decision' AND action != 'allow' AND expires > now64(9)
    AND id NOT IN (SELECT id FROM $db.lifted_decisions)
    AND (detector != 'manual' OR id IN (
        SELECT argMax(id, time) FROM $db.audit FINAL WHERE kind = 'decision' AND detector = 'manual' GROUP BY site, subject_hash))
ORDER BY observed, indexOf(['ban', 'challenge', 'limit'], action), expires DESC
LIMIT 1 BY site, subject_hash;

CREATE VIEW IF NOT EXISTS $db.subject_history$cluster AS
SELECT arrayJoin(arrayDistinct(arrayFilter(h -> h != '', [subject_hash, user_hash, device_hash]))) AS hash,
    time, kind, site, subject_kind, network, campaign, action, observed, expires, strike, guard, author, rule, summary, id
FROM $db.audit FINAL;

CREATE VIEW IF NOT EXISTS $db.campaigns$cluster AS
SELECT site, campaign, min(time) AS first_seen, max(time) AS last_seen, max(expires) AS last_expiry,
    max(members) AS addresses, uniqExactIf(network, network != '') AS networks, count() AS decisions,
    argMax(action, indexOf(['limit', 'challenge', 'ban'], action)) AS hardest_action,
    argMax(summary, (subject_kind = 'campaign', time)) AS description
FROM $db.audit FINAL
WHERE kind = 'decision' AND campaign != ''
GROUP BY site, campaign;

CREATE VIEW IF NOT EXISTS $db.actions_by_rule$cluster AS
SELECT toDate32(time) AS day, site, rule, action, observed,
    countIf(kind = 'decision') AS decisions, uniqExactIf(subject_hash, kind = 'decision') AS subjects,
    countIf(id IN (SELECT id FROM $db.pardoned_decisions)) AS pardoned,
    countIf(kind = 'refusal') AS refused, countIf(kind = 'shadow') AS in_shadow
FROM $db.audit FINAL
WHERE kind IN ('decision', 'refusal', 'shadow')
GROUP BY day, site, rule, action, observed;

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
