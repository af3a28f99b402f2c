# Run with: promtool test rules alerts_test.yml
# Each alert is first given something that comes close to its cause, and then the cause.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: LeveeDown
    interval: 1m
    input_series:
      - {series: 'up{job="levee", instance="a"}', values: 1x4 0 1x4 0x9}
    promql_expr_test:
      - {eval_time: 8m, expr: 'count(ALERTS{alertname="LeveeDown", alertstate="firing"})', exp_samples: []}
      - {eval_time: 14m, expr: 'count(ALERTS{alertname="LeveeDown", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeNotScraped
    interval: 1m
    input_series:
      - {series: 'up{job="levee", instance="a"}', values: 1x19 stale}
    promql_expr_test:
      - {eval_time: 19m, expr: 'count(ALERTS{alertname="LeveeNotScraped", alertstate="firing"})', exp_samples: []}
      - {eval_time: 35m, expr: 'count(ALERTS{alertname="LeveeNotScraped", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeFarBehind
    interval: 1m
    input_series:
      - {series: 'levee_lag_seconds{job="levee", instance="a"}', values: 290x9 900x9}
    promql_expr_test:
      - {eval_time: 9m, expr: 'count(ALERTS{alertname="LeveeFarBehind", alertstate="firing"})', exp_samples: []}
      - {eval_time: 16m, expr: 'count(ALERTS{alertname="LeveeFarBehind", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeNoJudge
    interval: 1m
    input_series:
      - {series: 'levee_fleet_judge{job="levee", instance="a"}', values: 1x9 0x9}
      - {series: 'levee_fleet_judge{job="levee", instance="b"}', values: 0x19}
    promql_expr_test:
      - {eval_time: 9m, expr: 'count(ALERTS{alertname="LeveeNoJudge", alertstate="firing"})', exp_samples: []}
      - {eval_time: 14m, expr: 'count(ALERTS{alertname="LeveeNoJudge", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeKafkaDown
    interval: 1m
    input_series:
      - {series: 'levee_kafka_up{job="levee", instance="a"}', values: 1 0 0 1x6 0x9}
    promql_expr_test:
      - {eval_time: 4m, expr: 'count(ALERTS{alertname="LeveeKafkaDown", alertstate="firing"})', exp_samples: []}
      - {eval_time: 15m, expr: 'count(ALERTS{alertname="LeveeKafkaDown", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeRedisDown
    interval: 1m
    input_series:
      - {series: 'levee_redis_up{job="levee", instance="a"}', values: 1 0 0 1x6 0x9}
    promql_expr_test:
      - {eval_time: 4m, expr: 'count(ALERTS{alertname="LeveeRedisDown", alertstate="firing"})', exp_samples: []}
      - {eval_time: 15m, expr: 'count(ALERTS{alertname="LeveeRedisDown", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeStorageFailing
    interval: 1m
    input_series:
      - {series: 'levee_storage_errors_total{job="levee", instance="a"}', values: 0 0 1x7 2+3x12}
    promql_expr_test:
      - {eval_time: 8m, expr: 'count(ALERTS{alertname="LeveeStorageFailing", alertstate="firing"})', exp_samples: []}
      - {eval_time: 20m, expr: 'count(ALERTS{alertname="LeveeStorageFailing", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeSevereAttack
    interval: 1m
    input_series:
      - {series: 'levee_incidents_open{job="levee", instance="a", site="shop", severity="critical"}', values: 0x9 1x9}
      - {series: 'levee_incidents_open{job="levee", instance="a", site="shop", severity="warning"}', values: 1x9 0x9}
    promql_expr_test:
      - {eval_time: 9m, expr: 'count(ALERTS{alertname="LeveeSevereAttack", alertstate="firing"})', exp_samples: []}
      - {eval_time: 11m, expr: 'count(ALERTS{alertname="LeveeSevereAttack", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeBanBudgetUsedUp
    interval: 1m
    input_series:
      - {series: 'levee_ban_budget_left{job="levee", instance="a", site="shop"}', values: 1x9 0x9}
      - {series: 'levee_ban_budget{job="levee", instance="a", site="shop"}', values: 200x19}
      - {series: 'levee_enforcing{job="levee", instance="a", site="shop"}', values: 1x19}
      - {series: 'levee_ban_budget_left{job="levee", instance="a", site="no-bans"}', values: 0x19}
      - {series: 'levee_ban_budget{job="levee", instance="a", site="no-bans"}', values: 0x19}
      - {series: 'levee_enforcing{job="levee", instance="a", site="no-bans"}', values: 1x19}
      - {series: 'levee_ban_budget_left{job="levee", instance="a", site="observed"}', values: 0x19}
      - {series: 'levee_ban_budget{job="levee", instance="a", site="observed"}', values: 200x19}
      - {series: 'levee_enforcing{job="levee", instance="a", site="observed"}', values: 0x19}
    promql_expr_test:
      - {eval_time: 9m, expr: 'count(ALERTS{alertname="LeveeBanBudgetUsedUp", alertstate="firing"})', exp_samples: []}
      - {eval_time: 12m, expr: 'count(ALERTS{alertname="LeveeBanBudgetUsedUp", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeBehind
    interval: 1m
    input_series:
      - {series: 'levee_lag_seconds{job="levee", instance="a"}', values: 2 60x4 2x3 60x14}
    promql_expr_test:
      - {eval_time: 9m, expr: 'count(ALERTS{alertname="LeveeBehind", alertstate="firing"})', exp_samples: []}
      - {eval_time: 22m, expr: 'count(ALERTS{alertname="LeveeBehind", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeShedding
    interval: 1m
    input_series:
      - {series: 'levee_shed_depth{job="levee", instance="a"}', values: 0 4 2 0x6 4 3 0 4x8}
    promql_expr_test:
      - {eval_time: 7m, expr: 'count(ALERTS{alertname="LeveeShedding", alertstate="firing"})', exp_samples: []}
      - {eval_time: 16m, expr: 'count(ALERTS{alertname="LeveeShedding", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeCoreBusy
    interval: 1m
    input_series:
      - {series: 'levee_stage_busy_seconds_total{job="levee", instance="a", stage="detect"}', values: 0+30x29 925+55x30}
      - {series: 'levee_stage_busy_seconds_total{job="levee", instance="b", stage="detect"}', values: 0+200x60}
      - {series: 'levee_fleet_judge{job="levee", instance="b"}', values: 0x60}
    promql_expr_test:
      - {eval_time: 29m, expr: 'count(ALERTS{alertname="LeveeCoreBusy", alertstate="firing"})', exp_samples: []}
      - {eval_time: 60m, expr: 'count(ALERTS{alertname="LeveeCoreBusy", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeLinesUnread
    interval: 1m
    input_series:
      - {series: 'levee_source_lines_total{job="levee", instance="a", source="tail"}', values: 0+100x50}
      - {series: 'levee_source_skipped_lines_total{job="levee", instance="a", source="tail"}', values: 0+5x19 195+100x30}
    promql_expr_test:
      - {eval_time: 19m, expr: 'count(ALERTS{alertname="LeveeLinesUnread", alertstate="firing"})', exp_samples: []}
      - {eval_time: 40m, expr: 'count(ALERTS{alertname="LeveeLinesUnread", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeSourceQuiet
    interval: 1m
    input_series:
      - {series: 'levee_source_lines_total{job="levee", instance="a", source="tail"}', values: 0+1x69 70x70}
      - {series: 'levee_source_lines_total{job="levee", instance="a", source="gate"}', values: 0x140}
      - {series: 'levee_source_lines_total{job="levee", instance="a", source="kafka logs"}', values: 0x140}
      - {series: 'levee_source_lines_total{job="levee", instance="b", source="kafka logs"}', values: 0+9x140}
    promql_expr_test:
      - {eval_time: 69m, expr: 'count(ALERTS{alertname="LeveeSourceQuiet", alertstate="firing"})', exp_samples: []}
      - {eval_time: 135m, expr: 'count(ALERTS{alertname="LeveeSourceQuiet", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeEventsLost
    interval: 1m
    input_series:
      - {series: 'levee_gate_events_dropped_total{job="levee", instance="a"}', values: 0 0 5x12 10+5x20}
    promql_expr_test:
      - {eval_time: 14m, expr: 'count(ALERTS{alertname="LeveeEventsLost", alertstate="firing"})', exp_samples: []}
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="LeveeEventsLost", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeRuleOftenPardoned
    interval: 1m
    input_series:
      - {series: 'levee_rule_decisions_total{job="levee", instance="a", rule="scan.paths"}', values: 0+1x30}
      - {series: 'levee_rule_pardons_total{job="levee", instance="a", rule="scan.paths"}', values: 0x4 1x14 4x10}
      - {series: 'levee_rule_decisions_total{job="levee", instance="a", rule="flood.rate"}', values: 0+100x30}
      - {series: 'levee_rule_pardons_total{job="levee", instance="a", rule="flood.rate"}', values: 0+1x30}
    promql_expr_test:
      - {eval_time: 19m, expr: 'count(ALERTS{alertname="LeveeRuleOftenPardoned", alertstate="firing"})', exp_samples: []}
      - {eval_time: 25m, expr: 'count(ALERTS{alertname="LeveeRuleOftenPardoned", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeRefusingWithoutAttack
    interval: 1m
    input_series:
      - {series: 'levee_gate_requests_total{job="levee", instance="a", outcome="allowed"}', values: 0+100x40}
      - {series: 'levee_gate_requests_total{job="levee", instance="a", outcome="over_quota"}', values: 0+900x40}
      - {series: 'levee_incidents_open{job="levee", instance="a", site="shop", severity="warning"}', values: 1x19 0x20}
    promql_expr_test:
      - {eval_time: 19m, expr: 'count(ALERTS{alertname="LeveeRefusingWithoutAttack", alertstate="firing"})', exp_samples: []}
      - {eval_time: 35m, expr: 'count(ALERTS{alertname="LeveeRefusingWithoutAttack", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeCircuitOpen
    interval: 1m
    input_series:
      - {series: 'levee_gate_breaker_state{job="levee", instance="a", breaker="upstream", state="closed"}', values: 1x9 0 1x9 0x20}
      - {series: 'levee_gate_breaker_forced{job="levee", instance="a", breaker="upstream"}', values: 0x40}
      - {series: 'levee_gate_breaker_state{job="levee", instance="a", breaker="checkout", state="closed"}', values: 0x40}
      - {series: 'levee_gate_breaker_forced{job="levee", instance="a", breaker="checkout"}', values: 1x40}
    promql_expr_test:
      - {eval_time: 15m, expr: 'count(ALERTS{alertname="LeveeCircuitOpen", alertstate="firing"})', exp_samples: []}
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="LeveeCircuitOpen", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeBreakerForced
    interval: 1m
    input_series:
      - {series: 'levee_gate_breaker_forced{job="levee", instance="a", breaker="checkout"}', values: 1x29 0 1x70}
    promql_expr_test:
      - {eval_time: 65m, expr: 'count(ALERTS{alertname="LeveeBreakerForced", alertstate="firing"})', exp_samples: []}
      - {eval_time: 95m, expr: 'count(ALERTS{alertname="LeveeBreakerForced", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveePaused
    interval: 1m
    input_series:
      - {series: 'levee_paused{job="levee", instance="a"}', values: 1x29 0 1x70}
    promql_expr_test:
      - {eval_time: 65m, expr: 'count(ALERTS{alertname="LeveePaused", alertstate="firing"})', exp_samples: []}
      - {eval_time: 95m, expr: 'count(ALERTS{alertname="LeveePaused", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeBansWaiting
    interval: 1m
    input_series:
      - {series: 'levee_waiting_bans{job="levee", instance="a"}', values: 2x19 0 1x40}
      - {series: 'levee_waiting_bans{job="levee", instance="b"}', values: 2x19 0 1x40}
    promql_expr_test:
      - {eval_time: 45m, expr: 'count(ALERTS{alertname="LeveeBansWaiting", alertstate="firing"})', exp_samples: []}
      - {eval_time: 55m, expr: 'count(ALERTS{alertname="LeveeBansWaiting", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeOriginOverloaded
    interval: 1m
    input_series:
      - {series: 'levee_gate_requests_total{job="levee", instance="a", outcome="allowed"}', values: 0+1000x40}
      - {series: 'levee_gate_requests_total{job="levee", instance="a", outcome="shed"}', values: 0+50x20 1100+100x19}
    promql_expr_test:
      - {eval_time: 20m, expr: 'count(ALERTS{alertname="LeveeOriginOverloaded", alertstate="firing"})', exp_samples: []}
      - {eval_time: 35m, expr: 'count(ALERTS{alertname="LeveeOriginOverloaded", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeGateFailsOpen
    interval: 1m
    input_series:
      - {series: 'levee_gate_panics_total{job="levee", instance="a"}', values: 0x20}
      - {series: 'levee_gate_unread_checks_total{job="levee", instance="a"}', values: 0 0 1x7 100+100x10}
    promql_expr_test:
      - {eval_time: 9m, expr: 'count(ALERTS{alertname="LeveeGateFailsOpen", alertstate="firing"})', exp_samples: []}
      - {eval_time: 12m, expr: 'count(ALERTS{alertname="LeveeGateFailsOpen", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeEnforcerStale
    interval: 1m
    input_series:
      - {series: 'levee_follower_stale_seconds{job="levee", instance="a"}', values: 0x4 70 0x3 60+60x9}
    promql_expr_test:
      - {eval_time: 7m, expr: 'count(ALERTS{alertname="LeveeEnforcerStale", alertstate="firing"})', exp_samples: []}
      - {eval_time: 15m, expr: 'count(ALERTS{alertname="LeveeEnforcerStale", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeKernelLacksBans
    interval: 1m
    input_series:
      - {series: 'levee_kernel_attached{job="levee", instance="a", interface="eth0"}', values: 1x30}
      - {series: 'levee_kernel_bans_wanted{job="levee", instance="a", interface="eth0"}', values: 50x30}
      - {series: 'levee_kernel_bans_in_force{job="levee", instance="a", interface="eth0"}', values: 50 49 50x12 3x15}
    promql_expr_test:
      - {eval_time: 14m, expr: 'count(ALERTS{alertname="LeveeKernelLacksBans", alertstate="firing"})', exp_samples: []}
      - {eval_time: 27m, expr: 'count(ALERTS{alertname="LeveeKernelLacksBans", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeNearlyFull
    interval: 1m
    input_series:
      - {series: 'levee_capacity_used{job="levee", instance="a", bound="decisions"}', values: 80x9 95x9}
      - {series: 'levee_capacity_limit{job="levee", instance="a", bound="decisions"}', values: 100x19}
      - {series: 'levee_capacity_used{job="levee", instance="a", bound="addresses"}', values: 100x19}
      - {series: 'levee_capacity_limit{job="levee", instance="a", bound="addresses"}', values: 100x19}
    promql_expr_test:
      - {eval_time: 9m, expr: 'count(ALERTS{alertname="LeveeNearlyFull", alertstate="firing"})', exp_samples: []}
      - {eval_time: 16m, expr: 'count(ALERTS{alertname="LeveeNearlyFull", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeClickHouseDown
    interval: 1m
    input_series:
      - {series: 'levee_clickhouse_up{job="levee", instance="a"}', values: 1 0x4 1x3 0x14}
    promql_expr_test:
      - {eval_time: 9m, expr: 'count(ALERTS{alertname="LeveeClickHouseDown", alertstate="firing"})', exp_samples: []}
      - {eval_time: 22m, expr: 'count(ALERTS{alertname="LeveeClickHouseDown", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeAuditLost
    interval: 1m
    input_series:
      - {series: 'levee_storage_lost_records_total{job="levee", instance="a"}', values: 0x19}
      - {series: 'levee_spool_overflowed_records_total{job="levee", instance="a"}', values: 7x9 90x9}
    promql_expr_test:
      - {eval_time: 9m, expr: 'count(ALERTS{alertname="LeveeAuditLost", alertstate="firing"})', exp_samples: []}
      - {eval_time: 11m, expr: 'count(ALERTS{alertname="LeveeAuditLost", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeArchiveBehind
    interval: 1m
    input_series:
      - {series: 'levee_archive_overdue_rows{job="levee", instance="a"}', values: 500x140}
      - {series: 'levee_archive_last_success_timestamp_seconds{job="levee", instance="a"}', values: -17400x140}
      # Before its first run a levee's time of success is 1970, which is long ago everywhere but in these tests.
      - {series: 'levee_archive_overdue_rows{job="levee", instance="starting"}', values: 0x140}
      - {series: 'levee_archive_last_success_timestamp_seconds{job="levee", instance="starting"}', values: -1000000x140}
    promql_expr_test:
      - {eval_time: 69m, expr: 'count(ALERTS{alertname="LeveeArchiveBehind", alertstate="firing"})', exp_samples: []}
      - {eval_time: 135m, expr: 'count(ALERTS{alertname="LeveeArchiveBehind", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeArchiveDamaged
    interval: 1m
    input_series:
      - {series: 'levee_archive_damaged_objects{job="levee", instance="a"}', values: 0x9 1x9}
      - {series: 'levee_archive_damaged_objects{job="levee", instance="b"}', values: 0x9 1x9}
    promql_expr_test:
      - {eval_time: 12m, expr: 'count(ALERTS{alertname="LeveeArchiveDamaged", alertstate="firing"})', exp_samples: []}
      - {eval_time: 17m, expr: 'count(ALERTS{alertname="LeveeArchiveDamaged", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeWebhookFailing
    interval: 1m
    input_series:
      - {series: 'levee_webhook_up{job="levee", instance="a", webhook="chat"}', values: 1 0x4 1x3 0x14}
    promql_expr_test:
      - {eval_time: 9m, expr: 'count(ALERTS{alertname="LeveeWebhookFailing", alertstate="firing"})', exp_samples: []}
      - {eval_time: 22m, expr: 'count(ALERTS{alertname="LeveeWebhookFailing", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeFeedStale
    interval: 1m
    input_series:
      - {series: 'levee_gate_feed_in_use{job="levee", instance="a", feed="drop"}', values: 1x9 0x30}
      - {series: 'levee_gate_feed_in_use{job="levee", instance="a", feed="slow-to-start"}', values: 0x5 1x34}
    promql_expr_test:
      - {eval_time: 20m, expr: 'count(ALERTS{alertname="LeveeFeedStale", alertstate="firing"})', exp_samples: []}
      - {eval_time: 30m, expr: 'count(ALERTS{alertname="LeveeFeedStale", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeReloadFailed
    interval: 1m
    input_series:
      - {series: 'levee_reload_success{job="levee", instance="a"}', values: 1 0 0 1x6 0x9}
    promql_expr_test:
      - {eval_time: 7m, expr: 'count(ALERTS{alertname="LeveeReloadFailed", alertstate="firing"})', exp_samples: []}
      - {eval_time: 17m, expr: 'count(ALERTS{alertname="LeveeReloadFailed", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeLoginsFailing
    interval: 1m
    input_series:
      - {series: 'levee_admin_login_failures_total{job="levee", instance="a"}', values: 0+1x19 30+10x9}
    promql_expr_test:
      - {eval_time: 19m, expr: 'count(ALERTS{alertname="LeveeLoginsFailing", alertstate="firing"})', exp_samples: []}
      - {eval_time: 25m, expr: 'count(ALERTS{alertname="LeveeLoginsFailing", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeAttack
    interval: 1m
    input_series:
      - {series: 'levee_incidents_open{job="levee", instance="a", site="shop", severity="warning"}', values: 0x9 1x9}
      - {series: 'levee_incidents_open{job="levee", instance="a", site="shop", severity="info"}', values: 1x9 0x9}
    promql_expr_test:
      - {eval_time: 9m, expr: 'count(ALERTS{alertname="LeveeAttack", alertstate="firing"})', exp_samples: []}
      - {eval_time: 11m, expr: 'count(ALERTS{alertname="LeveeAttack", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeModelDrift
    interval: 1m
    input_series:
      - {series: 'levee_model_drift{job="levee", instance="a", site="shop", feature="score"}', values: 0.1x129 0.4x130}
      - {series: 'levee_model_drift{job="levee", instance="a", site="shop", feature="burstiness"}', values: 0.9x260}
    promql_expr_test:
      - {eval_time: 129m, expr: 'count(ALERTS{alertname="LeveeModelDrift", alertstate="firing"})', exp_samples: []}
      - {eval_time: 255m, expr: 'count(ALERTS{alertname="LeveeModelDrift", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeRolledBack
    interval: 1m
    input_series:
      - {series: 'levee_rollouts_total{job="levee", instance="a", kind="policy", outcome="rolled_back"}', values: 3x9 4x9}
      - {series: 'levee_rollouts_total{job="levee", instance="restarted", kind="policy", outcome="rolled_back"}', values: 3x4 0 3x3 4x9}
      - {series: 'levee_rollouts_total{job="levee", instance="a", kind="policy", outcome="promoted"}', values: 0+1x19}
    promql_expr_test:
      - {eval_time: 9m, expr: 'count(ALERTS{alertname="LeveeRolledBack", alertstate="firing"})', exp_samples: []}
      - {eval_time: 11m, expr: 'count(ALERTS{alertname="LeveeRolledBack", alertstate="firing"})', exp_samples: [{value: 1}]}

  - name: LeveeClockSkew
    interval: 1m
    input_series:
      - {series: 'levee_skewed_events_total{job="levee", instance="a"}', values: 0 1x38 2+1x40}
    promql_expr_test:
      - {eval_time: 39m, expr: 'count(ALERTS{alertname="LeveeClockSkew", alertstate="firing"})', exp_samples: []}
      - {eval_time: 75m, expr: 'count(ALERTS{alertname="LeveeClockSkew", alertstate="firing"})', exp_samples: [{value: 1}]}
