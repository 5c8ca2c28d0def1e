# Prometheus rules. Every server reports the figures of the whole install, hence each `max`.
groups:
  - name: outgate
    rules:
      - alert: OutgateDown
        expr: max(up{job="outgate"}) == 0 or absent(up{job="outgate"})
        for: 2m
        labels: {severity: page}
        annotations:
          summary: No server answers, or none can reach the store.
      - alert: OutgateQueueIsStuck
        expr: max(outgate_queue_age_seconds) > 600
        for: 5m
        labels: {severity: page}
        annotations:
          summary: A job has waited ten minutes. Start a worker, or raise its connection's job limit.
      - alert: OutgateStreamsLag
        expr: max(min_over_time(outgate_stream_lag_records[10m])) > 100000
        labels: {severity: page}
        annotations:
          summary: Streaming exports have been 100,000 records behind for ten minutes.
      - alert: OutgateJobsFail
        expr: max(increase(outgate_jobs_finished_total{status="failed"}[15m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: A job has failed. The console's home page lists it.
      - alert: OutgateManyDenials
        expr: max(increase(outgate_denials_total[15m])) > 20
        labels: {severity: ticket}
        annotations:
          summary: Refusals are frequent. See `outgate audit list --result denied`.
      - alert: OutgateAuditLogShrank
        expr: max(resets(outgate_audit_events_total[1h])) > 0
        labels: {severity: page}
        annotations:
          summary: The audit log is shorter than it was. Unless a backup was restored, verify it.
