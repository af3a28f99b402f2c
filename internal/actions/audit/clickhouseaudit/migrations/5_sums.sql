-- The server keeps sums beside each part, and answers reviews of long spans from those.
-- It makes them anew whenever rows are merged or deleted, so they always agree with the rows.
ALTER TABLE $db.audit$cluster MODIFY SETTING deduplicate_merge_projection_mode = 'rebuild', lightweight_mutation_projection_mode = 'rebuild';

ALTER TABLE $db.audit$cluster
    ADD PROJECTION IF NOT EXISTS by_hour (
        SELECT count(), sum(requests), sum(refused), max(members), max(time), argMax(id, time)
        GROUP BY kind, intDiv(toUnixTimestamp64Second(time), 3600), site, campaign, subject_kind, rule, action, observed, guard
    ),
    ADD PROJECTION IF NOT EXISTS by_minute (
        SELECT count(), sum(requests), sum(refused), max(members)
        GROUP BY kind, intDiv(toUnixTimestamp64Second(time), 60), site, campaign, detector, rule, action, observed, guard
    );

ALTER TABLE $db.traffic$cluster MODIFY SETTING deduplicate_merge_projection_mode = 'rebuild', lightweight_mutation_projection_mode = 'rebuild';

ALTER TABLE $db.traffic$cluster
    ADD PROJECTION IF NOT EXISTS by_hour (
        SELECT sum(requests), sum(requests * suspect), sum(status_5xx), sum(refused), sum(refused * suspect)
        GROUP BY intDiv(toUnixTimestamp64Second(time), 3600), site, route
    );
