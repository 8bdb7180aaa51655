# Prometheus alert rules for hostd. List this file under `rule_files`; docs/metrics.md has the scrape config.
groups:
  - name: hostd
    rules:
      - alert: HostdDown
        expr: up{job="hostd"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "hostd on {{ $labels.instance }} is not answering; the box may have frozen"

      - alert: HostdMemoryLow
        expr: hostd_memory_available_bytes < hostd_memory_floor_bytes / 2
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Only {{ $value | humanize1024 }}B of the {{ $labels.pool }} pool is available, under half its floor"

      - alert: HostdServiceStuck
        expr: hostd_service_state{state="stuck"} == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} has not become ready within its start_timeout"

      - alert: HostdJobWaitingLong
        expr: hostd_longest_wait_seconds > 6 * 3600 and hostd_paused == 0
        labels: {severity: warning}
        annotations:
          summary: "A job has waited {{ $value | humanizeDuration }}; 'hostd jobs' says why"

      - alert: HostdJobFailed
        expr: increase(hostd_jobs_finished_total{outcome=~"failed|stopped|lost"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.kind }} job ended as {{ $labels.outcome }}"

      - alert: HostdCpuFallback
        expr: increase(hostd_cpu_fallbacks_total[1h]) > 0
        labels: {severity: info}
        annotations:
          summary: "An encode fell back to the CPU: {{ $labels.cause }}"

      - alert: HostdStreamOffAir
        expr: hostd_streams_off_air > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A stream has been off the air for two minutes"
