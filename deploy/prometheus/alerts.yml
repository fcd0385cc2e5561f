# Every process reports the store's figures, hence `max`. `namespace` tells installations apart.
groups:
  - name: onefold
    rules:
      - alert: OnefoldAbsent
        expr: absent(onefold_store_up)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No Onefold process is being scraped.

      - alert: OnefoldStoreDown
        expr: min by (namespace) (onefold_store_up) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The golden store does not answer. Changes wait in the broker and the sources.

      - alert: OnefoldSourceWaiting
        expr: max by (namespace, source) (onefold_source_up) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.source }} is waiting for a server or a service. `onefold status` names it."

      - alert: OnefoldLagging
        expr: max by (namespace, stage, source, entity) (onefold_lag_seconds) > 60
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.source }}{{ $labels.entity }} is over a minute behind in {{ $labels.stage }}."

      - alert: OnefoldItemsParked
        expr: max by (namespace, source) (onefold_parked_items) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Parked items: {{ $value }}. `onefold failed list` gives each one's remedy."

      - alert: OnefoldWalRetained
        # Half of the default `max_wal`.
        expr: max by (namespace, source) (onefold_retained_wal_bytes) > 4 * 1024 ^ 3
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The slot of {{ $labels.source }} holds over 4 GB. At `max_wal` it is dropped, which costs a sweep."

      - alert: OnefoldRowsVanished
        expr: >-
          max by (namespace, source) (onefold_rows)
          < 0.8 * max by (namespace, source) (max_over_time(onefold_rows[6h]))
        # A nightly reload has this long to bring them back.
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.source }} has lost over a fifth of its rows. Check its table and its `where`."
