# promtool test rules deploy/prometheus/alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: a standby alone is not an outage, and nobody is
    interval: 1m
    input_series:
      - { series: 'up{job="walferry", instance="a"}', values: 0x20 }
      - { series: 'up{job="walferry", instance="b"}', values: 1x10 0x9 }
    alert_rule_test:
      - { eval_time: 10m, alertname: WalferryDown }
      - eval_time: 14m
        alertname: WalferryDown
        exp_alerts:
          - exp_labels: { job: walferry, severity: critical }
            exp_annotations: { summary: "No walferry is running, and its slots retain WAL." }

  - name: WAL that grows by a GiB a minute, and is then released
    interval: 1m
    input_series:
      - { series: 'walferry_slot_retained_bytes{source="jp"}', values: 0+1073741824x20 0x5 }
      - { series: 'walferry_slot_until_lost_seconds{source="jp"}', values: 4200-60x20 stale }
    alert_rule_test:
      - { eval_time: 12m, alertname: WalferryRetainedWalHigh }
      - { eval_time: 12m, alertname: WalferrySlotAboutToBeLost }
      - eval_time: 20m
        alertname: WalferryRetainedWalHigh
        exp_alerts:
          - exp_labels: { source: jp, severity: critical }
            exp_annotations: { summary: jp retains 20GiB of WAL. }
      - eval_time: 20m
        alertname: WalferrySlotAboutToBeLost
        exp_alerts:
          - exp_labels: { source: jp, severity: critical }
            exp_annotations: { summary: The slot of jp will be lost within an hour. }
      - { eval_time: 23m, alertname: WalferryRetainedWalHigh }
      - { eval_time: 23m, alertname: WalferrySlotAboutToBeLost }

  - name: a source that alternates between connecting and failing
    interval: 1m
    input_series:
      - { series: 'walferry_source_state{source="jp", state="connecting"}', values: 1 0 1 0 1 0 1 }
      - { series: 'walferry_source_state{source="jp", state="failing"}', values: 0 1 0 1 0 1 0 }
    alert_rule_test:
      - eval_time: 6m
        alertname: WalferrySourceNotFlowing
        exp_alerts:
          - exp_labels: { source: jp, severity: warning }
            exp_annotations: { summary: jp cannot be read. }

  - name: one table is frozen, and another is never loaded
    interval: 1m
    input_series:
      - { series: 'walferry_table_lag_seconds{source="jp", destination="jp.a"}', values: 0+60x20 0x60 }
      - { series: 'walferry_table_lag_seconds{source="jp", destination="jp.b"}', values: 0x80 }
      - { series: 'walferry_table_lag_known{source="jp", destination="jp.b"}', values: 1x80 }
      - { series: 'walferry_table_lag_known{source="jp", destination="jp.c"}', values: 0x80 }
    alert_rule_test:
      - { eval_time: 9m, alertname: WalferryTableLagHigh }
      - eval_time: 12m
        alertname: WalferryTableLagHigh
        exp_alerts:
          - exp_labels: { source: jp, destination: jp.a, severity: warning }
            exp_annotations: { summary: Readers of jp.a are 12m 0s behind jp; see walferry status. }
      - { eval_time: 22m, alertname: WalferryTableLagHigh }
      - { eval_time: 50m, alertname: WalferryTableLagUnknown }
      - eval_time: 70m
        alertname: WalferryTableLagUnknown
        exp_alerts:
          - exp_labels: { source: jp, destination: jp.c, severity: warning }
            exp_annotations:
              summary: jp.c has not been seen to be current for an hour; see walferry status.
