# For `promtool test rules`: a healthy first ten minutes, and then everything goes wrong.
rule_files: [../../examples/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="hostd"}', values: 1x10 0x10}
      - {series: 'hostd_memory_available_bytes{pool="host"}', values: 7x10 3x10}
      - {series: 'hostd_memory_floor_bytes{pool="host"}', values: 8x21}
      - {series: 'hostd_service_state{service="chat", state="stuck"}', values: 0x10 1x10}
      - {series: hostd_longest_wait_seconds, values: 30000x21}
      - {series: hostd_paused, values: 1x10 0x10}
      - {series: 'hostd_jobs_finished_total{kind="render", outcome="succeeded"}', values: 0+1x21}
      - {series: 'hostd_jobs_finished_total{kind="render", outcome="failed"}', values: 0x10 1x10}
      - {series: 'hostd_cpu_fallbacks_total{cause="no_driver"}', values: 0x10 1x10}
      - {series: hostd_streams_off_air, values: 0x5 1 0x3 1x10}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[10m])', eval_time: 10m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="HostdDown"}', value: 1}
          - {labels: '{alertname="HostdMemoryLow"}', value: 1}
          - {labels: '{alertname="HostdServiceStuck"}', value: 1}
          - {labels: '{alertname="HostdJobWaitingLong"}', value: 1}
          - {labels: '{alertname="HostdJobFailed"}', value: 1}
          - {labels: '{alertname="HostdCpuFallback"}', value: 1}
          - {labels: '{alertname="HostdStreamOffAir"}', value: 1}
