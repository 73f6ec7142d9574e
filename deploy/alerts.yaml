# Prometheus's alert rules for one fleet. docs/runbook.md says what to do for each.
# Only one worker at a time reports these metrics, so the rules drop its labels.
groups:
  - name: belay
    rules:
      - alert: BelayRunsPausedForOperator
        expr: max by (belay_pause_reason) (last_over_time(belay_runs_paused{belay_pause_reason!~"model_unavailable|rate_limited|tool_unavailable|quota"}[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Runs are paused with the reason {{ $labels.belay_pause_reason }}, which time does not mend."

      - alert: BelayRunsPausedByOutage
        expr: max by (belay_pause_reason) (last_over_time(belay_runs_paused{belay_pause_reason=~"model_unavailable|rate_limited|tool_unavailable"}[2m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Runs have been paused with the reason {{ $labels.belay_pause_reason }} for half an hour."

      - alert: BelayRequestUnanswered
        expr: max(last_over_time(belay_requests_oldest_age_seconds[2m])) > 24 * 3600
        labels: {severity: warning}
        annotations:
          summary: "A run has waited for a person for over a day."

      - alert: BelayEffectUnknown
        expr: max(last_over_time(belay_effects_unknown[2m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A person must decide whether an effect has happened."

      - alert: BelayWatchFailing
        expr: max(last_over_time(belay_watches_failing[2m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "A watch has been unable to read or send for half an hour."

      - alert: BelayQuotaNearlyUsed
        expr: max by (belay_tenant, belay_quota_scope, belay_quota_limit) (last_over_time(belay_quota_used_ratio[2m])) >= 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "In {{ $labels.belay_tenant }}, a {{ $labels.belay_quota_scope }} has used 90% or more of {{ $labels.belay_quota_limit }}."

      - alert: BelayFleetSilent
        expr: absent_over_time(belay_effects_unknown[5m])
        labels: {severity: critical}
        annotations:
          summary: "No worker has reported on the fleet for five minutes."
