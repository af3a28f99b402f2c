# Alert rules for Prometheus, which must scrape levee in a job named levee.
# critical: wake someone. warning: look today. info: for the record.
groups:
  - name: levee-critical
    rules:
      - alert: LeveeDown
        expr: up{job="levee"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "levee on {{ $labels.instance }} does not answer."
          action: "Start it again, and read the end of its log. If it is a reverse proxy the site is down with it; auth hooks fail open, and bans in the kernel end on time."

      - alert: LeveeNotScraped
        expr: absent(up{job="levee"})
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus has no target in the job levee, so no other alert can fire."
          action: "Add the admin listeners to a job named levee, or change that name in these rules."

      - alert: LeveeFarBehind
        expr: levee_lag_seconds > 300
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "levee on {{ $labels.instance }} is {{ $value | humanizeDuration }} behind, so attacks go unanswered for that long."
          action: "See which stage is busy on the dashboard. Give levee more CPU or a faster disk, or add workers to a fleet."

      - alert: LeveeNoJudge
        expr: sum by (job) (levee_fleet_judge) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No worker is the judge, so the fleet decides nothing."
          action: "Run levee status. Start a worker whose fleet.roles has judge, and check that it reaches Kafka."

      - alert: LeveeKafkaDown
        expr: levee_kafka_up == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use Kafka, so its logs are not judged."
          action: "levee status gives the failing request. Mend the brokers or the ACLs; levee reads on by itself."

      - alert: LeveeRedisDown
        expr: levee_redis_up == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write to Redis, so new decisions and pardons reach no other gate."
          action: "Mend Redis; levee then writes what it lacks. If real users are locked out meanwhile, run levee pause on each gate."

      - alert: LeveeStorageFailing
        expr: increase(levee_storage_errors_total[2m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Writes on {{ $labels.instance }} keep failing, so audit records are being lost."
          action: "levee status gives the cause. Free space in the data folder, or mend its disk or Redis."

      - alert: LeveeSevereAttack
        expr: max by (site) (levee_incidents_open{severity="critical"}) == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.site }} is under a severe attack."
          action: "Open the console, and check that the site is well and that levee enforces. If the site suffers, challenge the attacked route from the console's levers."

      - alert: LeveeBanBudgetUsedUp
        expr: |
          max by (site) (levee_ban_budget_left) == 0
          and max by (site) (levee_ban_budget) > 0
          and max by (site) (levee_enforcing) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The ban budget of {{ $labels.site }} is used up, so abusers are only challenged."
          action: "Review the latest bans in the console. If they are right, raise the budget there. If they hit real users, undo them and run levee pause."

  - name: levee-warning
    rules:
      - alert: LeveeBehind
        expr: levee_lag_seconds > 30
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "levee on {{ $labels.instance }} is {{ $value | humanizeDuration }} behind its logs."
          action: "See which stage is busy on the dashboard, and add CPU or workers before the lag grows."

      - alert: LeveeShedding
        expr: max_over_time(levee_shed_depth[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Input outruns levee on {{ $labels.instance }}, so it sheds work. Floods are still caught, but slow abuse may be missed."
          action: "levee status says what is left out. If no attack explains the traffic, give levee more CPU or run a fleet."

      - alert: LeveeCoreBusy
        expr: |
          rate(levee_stage_busy_seconds_total{stage="judge"}[10m]) > 0.8
          or rate(levee_stage_busy_seconds_total{stage="detect"}[10m]) > 0.8 unless on (job, instance) levee_fleet_judge
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The stage {{ $labels.stage }} on {{ $labels.instance }} takes {{ $value | humanizePercentage }} of the one core that it can use."
          action: "An attack would leave it behind. Move to a faster core, run a fleet, or give sites a levee each."

      - alert: LeveeLinesUnread
        expr: rate(levee_source_skipped_lines_total[10m]) / rate(levee_source_lines_total[10m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the lines of {{ $labels.source }} on {{ $labels.instance }} cannot be read."
          action: "The log's format has probably changed. levee status shows a line's shape; set input.format or input.log_format."

      - alert: LeveeSourceQuiet
        expr: |
          increase(levee_source_lines_total{source!~"gate|kafka .*"}[30m]) == 0
          or sum by (job, source) (increase(levee_source_lines_total{source=~"kafka .*"}[30m])) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.source }} has given no line for an hour."
          action: "Check that the gateway still logs there, and that its shipper runs. For a site that is this quiet at night, lengthen the rule's window."

      - alert: LeveeEventsLost
        expr: |
          increase(levee_gate_events_dropped_total[5m]) > 0
          or increase(levee_source_dropped_total[5m]) > 0
          or increase(levee_fleet_expired_records_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps losing events, so detection does not see all requests."
          action: "levee status says where. Look for a lag or a failing Kafka; for syslog, send by TCP."

      - alert: LeveeRuleOftenPardoned
        expr: |
          sum by (rule) (increase(levee_rule_pardons_total{rule!="manual"}[1d])) > 2.5
          and sum by (rule) (increase(levee_rule_pardons_total[1d])) / sum by (rule) (increase(levee_rule_decisions_total[1d])) > 0.05
        labels: {severity: warning}
        annotations:
          summary: "People have pardoned over 5% of the decisions of {{ $labels.rule }} in a day."
          action: "It is hitting real users. Raise its detector's tolerance or put that in shadow mode, after trying the change with levee backtest."

      - alert: LeveeRefusingWithoutAttack
        expr: |
          sum by (job) (rate(levee_gate_requests_total{outcome!~"allowed|passed|solved"}[5m])) / sum by (job) (rate(levee_gate_requests_total[5m])) > 0.5
          and sum by (job) (rate(levee_gate_requests_total[5m])) > 5
          and sum by (job) (levee_incidents_open) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The gates refuse {{ $value | humanizePercentage }} of all requests, though no incident is open."
          action: "Look at the dashboard's outcomes for a quota that is too tight, or in the console for a wide ban. levee pause lets everyone through."

      - alert: LeveeOriginOverloaded
        expr: sum by (job) (rate(levee_gate_requests_total{outcome="shed"}[2m])) / sum by (job) (rate(levee_gate_requests_total[2m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The gates keep shedding {{ $value | humanizePercentage }} of all requests, because the origin has no place for them."
          action: "Give the origin more capacity, or find what has slowed it. If it has some to spare, raise gate.admission.in_flight."

      # Adding the second term keeps a breaker that a person has forced from waking anyone.
      - alert: LeveeCircuitOpen
        expr: |
          min by (job, breaker) (avg_over_time(levee_gate_breaker_state{state="closed"}[5m]))
            + max by (job, breaker) (max_over_time(levee_gate_breaker_forced[5m])) < 0.5
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "The circuit breaker {{ $labels.breaker }} has been open for most of five minutes, so its requests get 503."
          action: "Look at the origin. If it is well, run levee breakers, and levee breaker close {{ $labels.breaker }} --for 1h."

      - alert: LeveeBreakerForced
        expr: max by (job, breaker) (levee_gate_breaker_forced) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "A person has held the circuit breaker {{ $labels.breaker }} open or closed for an hour."
          action: "If the cause is over, run levee breaker reset {{ $labels.breaker }}."

      - alert: LeveePaused
        expr: levee_paused == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Enforcement on {{ $labels.instance }} has been paused for an hour."
          action: "If the trouble is over, run levee resume."

      - alert: LeveeBansWaiting
        expr: max by (job) (levee_waiting_bans) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Bans have been waiting for a person for half an hour, and their subjects are only challenged."
          action: "Run levee confirm to list them, and confirm or unban each."

      - alert: LeveeGateFailsOpen
        expr: increase(levee_gate_panics_total[10m]) > 0 or increase(levee_gate_unread_checks_total[10m]) > 10
        labels: {severity: warning}
        annotations:
          summary: "The gate on {{ $labels.instance }} lets requests through unjudged."
          action: "Read its log. After a panic, report the stack. Otherwise add the gateway to gate.hooks.peers, or mend the headers that it sends."

      - alert: LeveeEnforcerStale
        expr: levee_follower_stale_seconds > 60
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has not heard from Redis for {{ $value | humanizeDuration }}, so it misses new bans and pardons."
          action: "Check its way to Redis. Until then it keeps the decisions that it has, which end on time."

      - alert: LeveeKernelLacksBans
        expr: levee_kernel_attached == 0 or levee_kernel_bans_wanted - levee_kernel_bans_in_force > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Bans are missing from the kernel on {{ $labels.interface }} of {{ $labels.instance }}."
          action: "levee status says why: a missing capability, a failed write, or full maps (xdp.max_addresses). A gate still enforces them."

      - alert: LeveeNearlyFull
        expr: levee_capacity_used{bound!="addresses"} / levee_capacity_limit > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The room for {{ $labels.bound }} on {{ $labels.instance }} is {{ $value | humanizePercentage }} full."
          action: "For decisions or bans, raise limits.max_decisions or xdp.max_addresses. A queue or the spool fills because what drains it is slow or away."

      - alert: LeveeClickHouseDown
        expr: levee_clickhouse_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot write to ClickHouse, so the audit waits on its disk."
          action: "Mend ClickHouse before the spool is full; levee status shows how full it is."

      - alert: LeveeAuditLost
        expr: increase(levee_storage_lost_records_total[30m]) > 0 or increase(levee_spool_overflowed_records_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has lost audit records."
          action: "Mend the disk or ClickHouse, or raise clickhouse.spool_mib, and note the gap for whoever relies on the audit."

      - alert: LeveeArchiveBehind
        expr: |
          levee_archive_overdue_rows > 0
          and time() - levee_archive_last_success_timestamp_seconds > 6 * 3600
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The archive on {{ $labels.instance }} has not succeeded for six hours or since levee started, so old rows stay in the hot store."
          action: "levee status gives the cause. Check the folder or the bucket, and its keys."

      - alert: LeveeArchiveDamaged
        expr: max by (job) (levee_archive_damaged_objects) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Objects of the archive are missing or damaged, and their rows have left the hot store."
          action: "Run levee archive verify --config FILE, which names them, and put them back from a backup."

      - alert: LeveeWebhookFailing
        expr: levee_webhook_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The webhook {{ $labels.webhook }} is failing, so incidents go untold there."
          action: "Run levee webhook test --config FILE {{ $labels.webhook }}, which says how it answers."

      - alert: LeveeFeedStale
        expr: levee_gate_feed_in_use == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The feed {{ $labels.feed }} lists nobody on {{ $labels.instance }}, since it has no list or a stale one."
          action: "levee status gives the cause. If the list has really changed that much, run levee feed refresh with --accept."

      - alert: LeveeReloadFailed
        expr: levee_reload_success == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not reload its config, and would not start with it."
          action: "Run levee config check FILE, mend the file, and run levee reload."

      - alert: LeveeLoginsFailing
        expr: increase(levee_admin_login_failures_total[10m]) > 20
        labels: {severity: warning}
        annotations:
          summary: "Many log-ins or tokens are wrong on {{ $labels.instance }}."
          action: "Its log says where they come from. Look for a script with a revoked token, and otherwise close the admin listener to that network."

  - name: levee-info
    rules:
      - alert: LeveeAttack
        expr: max by (site) (levee_incidents_open{severity="warning"}) == 1
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.site }} is under an attack."
          action: "Nothing, if the site is well. Review its suspects in the console when there is time."

      - alert: LeveeModelDrift
        expr: max by (site) (levee_model_drift{feature="score"}) > 0.25
        for: 2h
        labels: {severity: info}
        annotations:
          summary: "Visitors of {{ $labels.site }} no longer score as those did that its model was trained on."
          action: "The dashboard shows which features moved. After a release this passes with the next training, unless the model is pinned."

      - alert: LeveeRolledBack
        # Every worker repeats the judge's count. A restart keeps it, so a dip is no reset.
        expr: max by (kind) (delta(levee_rollouts_total{outcome="rolled_back"}[1h])) > 0
        labels: {severity: info}
        annotations:
          summary: "A {{ $labels.kind }} failed its trial, and was rolled back."
          action: "The one before it holds. The console says which harm the trial found."

      - alert: LeveeClockSkew
        expr: increase(levee_skewed_events_total[10m]) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} keeps getting events from the future, which do not count."
          action: "Check the gateways' clocks, and set input.time_zone if their stamps carry no zone."
