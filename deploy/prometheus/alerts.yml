# docs/operations.md says what to do about each of these.
groups:
  - name: walferry
    rules:
      # The slot goes on retaining WAL, and none of the rules below can see it.
      - alert: WalferryDown
        expr: sum by (job) (up{job="walferry"}) == 0 or absent(up{job="walferry"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No walferry is running, and its slots retain WAL.

      - alert: WalferrySlotAboutToBeLost
        expr: >-
          walferry_slot_until_lost_seconds < 3600
          or ignoring (status) walferry_slot_wal_status{status="unreserved"} == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The slot of {{ $labels.source }} will be lost within an hour.

      - alert: WalferryRetainedWalHigh
        expr: walferry_slot_retained_bytes > 10 * 2^30
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.source }} retains {{ $value | humanize1024 }}B of WAL."

      - alert: WalferrySourceStopped
        expr: walferry_source_state{state="stopped"} == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.source }} has stopped and needs a person; see walferry status."

      - alert: WalferrySourceNotFlowing
        expr: sum without (state) (walferry_source_state{state=~"connecting|failing"}) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.source }} cannot be read."

      - alert: WalferrySlotInactive
        expr: walferry_slot_active == 0 and walferry_slot_exists == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Nothing reads the slot of {{ $labels.source }}.

      - alert: WalferryDestinationDown
        expr: walferry_destination_up == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The destination does not answer, and WAL is piling up.

      - alert: WalferryLagHigh
        expr: walferry_lag_seconds > 300
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.source }} is {{ $value | humanizeDuration }} behind."

      # Also where the source's own lag is not known, because another of its tables is new.
      - alert: WalferryTableLagHigh
        expr: walferry_table_lag_seconds > 300
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Readers of {{ $labels.destination }} are {{ $value | humanizeDuration }} behind
            {{ $labels.source }}; see walferry status.

      - alert: WalferryTableLagUnknown
        expr: walferry_table_lag_known == 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.destination }} has not been seen to be current for an hour; see walferry
            status.

      - alert: WalferryTableFailing
        expr: walferry_table_failing == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.table }} of {{ $labels.source }} is out of date; see walferry status."

      - alert: WalferryValuesAltered
        expr: increase(walferry_altered_values_total[1h]) > 0
        labels:
          severity: info
        annotations:
          summary: Values of {{ $labels.table }} do not fit the destination; the log has their keys.

      - alert: WalferryTooManyParts
        expr: walferry_destination_active_parts > 300
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: ClickHouse is not keeping up with its merges.
