# Tests for promtool. Each lists the alerts that fire at some times.
rule_files: [../alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a bad key pages soon, an outage later, and a quota never
    interval: 1m
    input_series:
      - {series: 'belay_effects_unknown', values: 0x60}
      - {series: 'belay_runs_paused{belay_pause_reason="bad_key"}', values: 1x60}
      - {series: 'belay_runs_paused{belay_pause_reason="rate_limited"}', values: 9x60}
      - {series: 'belay_runs_paused{belay_pause_reason="quota"}', values: 9x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="BelayRunsPausedForOperator"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 31m
        exp_samples: [{labels: '{alertname="BelayRunsPausedByOutage"}', value: 1}, {labels: '{alertname="BelayRunsPausedForOperator"}', value: 1}]

  - name: an alert outlasts a change of the reporting worker
    interval: 1m
    input_series:
      - {series: 'belay_effects_unknown{instance="a"}', values: 1x5 stale}
      - {series: 'belay_effects_unknown{instance="b"}', values: _x7 1x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples: [{labels: '{alertname="BelayEffectUnknown"}', value: 1}]

  - name: people are late
    interval: 1m
    input_series:
      - {series: 'belay_effects_unknown', values: 0x60}
      - {series: 'belay_requests_oldest_age_seconds', values: 86000+60x60}
      - {series: 'belay_watches_failing', values: 1x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{alertname="BelayRequestUnanswered"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 31m
        exp_samples: [{labels: '{alertname="BelayRequestUnanswered"}', value: 1}, {labels: '{alertname="BelayWatchFailing"}', value: 1}]

  - name: one tenant nears its quota
    interval: 1m
    input_series:
      - {series: 'belay_effects_unknown', values: 0x60}
      - {series: 'belay_quota_used_ratio{belay_tenant="a"}', values: 0.95x60}
      - {series: 'belay_quota_used_ratio{belay_tenant="b"}', values: 0.5x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples: [{labels: '{alertname="BelayQuotaNearlyUsed"}', value: 1}]

  - name: the fleet stops reporting
    interval: 1m
    input_series:
      - {series: 'belay_effects_unknown', values: 0x10 stale}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 13m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 17m
        exp_samples: [{labels: '{alertname="BelayFleetSilent"}', value: 1}]
