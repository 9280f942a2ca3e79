# Prometheus alert rules. They expect the scrape job to be named ai-code-executor.
# After a change, run: promtool test rules examples/alerts.test.yml
groups:
  - name: homeiq-executor
    rules:
      - alert: ExecutorDown
        expr: up{job="ai-code-executor"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The executor does not answer. Read its log.

      - alert: ExecutorCannotRunCode
        expr: executor_health{status="unhealthy"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No code can run. `homeiq-executor status` gives the last failure.

      - alert: ExecutorWithoutMicroVMs
        expr: executor_info{isolation!="microvm"}
        labels: {severity: warning}
        annotations:
          summary: Code runs without a VM around it. Set ISOLATION=firecracker.

      - alert: ExecutorAuditLogFailing
        expr: executor_audit_failing == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The audit log is in trouble. /health gives the cause.

      - alert: ExecutorAuditLinesLost
        expr: increase(executor_audit_lost_lines_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: Some requests of the last hour are missing from the audit log.

      - alert: ExecutorSandboxesFailing
        expr: increase(executor_pool_failures_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: Sandboxes fail before they are used. Run `homeiq-executor doctor`.

      - alert: ExecutorRunsCrashing
        expr: increase(executor_runs_total{outcome="crashed"}[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: Sandboxes die under code. The audit log names the callers.

      - alert: ExecutorInternalErrors
        expr: sum by (job, instance) (increase(http_requests_total{job="ai-code-executor", status="500"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The service failed a request. Its log has the cause.

      - alert: ExecutorTurningCallersAway
        expr: |
          sum by (job, instance) (rate(http_requests_total{job="ai-code-executor", method="POST", status="429"}[5m]))
            / sum by (job, instance) (rate(http_requests_total{job="ai-code-executor", method="POST"}[5m]))
            > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of requests meet the rate limit or a full queue.

      - alert: ExecutorPoolTooSlow
        expr: |
          histogram_quantile(0.9, sum by (job, instance, le) (rate(executor_phase_seconds_bucket{phase="sandbox"}[10m])))
            > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of runs wait 250 ms for a sandbox. Raise POOL_SIZE.

      - alert: ExecutorBadTokens
        expr: sum by (job, instance) (increase(http_requests_total{job="ai-code-executor", status="401"}[10m])) > 20
        labels: {severity: warning}
        annotations:
          summary: Many requests lack a valid token. The audit log names their sources.
