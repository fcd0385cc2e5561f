# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
tests:
  # The bank is in every kind of trouble. The lender is well, and its outage is short.
  - interval: 1m
    input_series:
      - { series: 'onefold_store_up{instance="a"}', values: 1x60 }
      - { series: 'onefold_store_up{instance="b"}', values: 1x10 0x50 }
      - { series: 'onefold_source_up{source="bank"}', values: 1x10 0x50 }
      - { series: 'onefold_source_up{source="lender"}', values: 1x57 0x2 }
      - { series: 'onefold_lag_seconds{source="bank",stage="ingest"}', values: 0+60x60 }
      - { series: 'onefold_lag_seconds{source="lender",stage="ingest"}', values: 2x60 }
      - { series: 'onefold_parked_items{source="bank"}', values: 0x10 3x50 }
      - { series: 'onefold_parked_items{source="lender"}', values: 0x60 }
      - { series: 'onefold_retained_wal_bytes{source="bank"}', values: 0+100000000x60 }
      - { series: 'onefold_retained_wal_bytes{source="lender"}', values: 100000000x60 }
      - { series: 'onefold_rows{source="bank"}', values: 1000x10 700x50 }
      - { series: 'onefold_rows{source="lender"}', values: 1000-1x60 }
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 10m
        exp_samples: []
      - expr: count by (alertname, source) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - { labels: '{alertname="OnefoldStoreDown"}', value: 1 }
          - { labels: '{alertname="OnefoldSourceWaiting",source="bank"}', value: 1 }
          - { labels: '{alertname="OnefoldLagging",source="bank"}', value: 1 }
          - { labels: '{alertname="OnefoldItemsParked",source="bank"}', value: 1 }
          - { labels: '{alertname="OnefoldWalRetained",source="bank"}', value: 1 }
          - { labels: '{alertname="OnefoldRowsVanished",source="bank"}', value: 1 }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 75m
        exp_samples:
          - { labels: '{alertname="OnefoldAbsent"}', value: 1 }
