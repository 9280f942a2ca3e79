# Each case shows one rule quiet at first, then firing alone.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a restart passes, and an outage does not
    interval: 1m
    input_series:
      - {series: 'up{job="ai-code-executor"}', values: 1 0 1x10 0x20}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="ExecutorDown"}', value: 1}]

  - name: a minute of stopping passes
    interval: 1m
    input_series:
      - {series: 'executor_health{status="unhealthy"}', values: 0 1 0x10 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m, exp_samples: []}
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="ExecutorCannotRunCode"}', value: 1}]

  - name: the service comes back on the local backend
    interval: 1m
    input_series:
      - {series: 'executor_info{isolation="microvm"}', values: 1x9 stale}
      - {series: 'executor_info{isolation="process"}', values: _x10 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: []}
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="ExecutorWithoutMicroVMs"}', value: 1}]

  - name: a moment of trouble passes
    interval: 1m
    input_series:
      - {series: 'executor_audit_failing', values: 0 1 0x10 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m, exp_samples: []}
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="ExecutorAuditLogFailing"}', value: 1}]

  - name: one lost line is enough
    interval: 1m
    input_series:
      - {series: 'executor_audit_lost_lines_total', values: 0x10 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: []}
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="ExecutorAuditLinesLost"}', value: 1}]

  - name: one failure passes, and one a minute does not
    interval: 1m
    input_series:
      - {series: 'executor_pool_failures_total', values: 0 1x10 2+1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="ExecutorSandboxesFailing"}', value: 1}]

  - name: exceptions are the callers' business, and crashes are ours
    interval: 1m
    input_series:
      - {series: 'executor_runs_total{outcome="exception"}', values: 0+10x30}
      - {series: 'executor_runs_total{outcome="crashed"}', values: 0 1x10 2+1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="ExecutorRunsCrashing"}', value: 1}]

  - name: one 500 is enough, and another service's is not
    interval: 1m
    input_series:
      - {series: 'http_requests_total{job="other", status="500"}', values: 0+1x30}
      - {series: 'http_requests_total{job="ai-code-executor", method="POST", status="500"}', values: 0x10 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: []}
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="ExecutorInternalErrors"}', value: 1}]

  - name: a twentieth passes, and a third does not
    interval: 1m
    input_series:
      - {series: 'http_requests_total{job="ai-code-executor", method="POST", status="200"}', values: 0+20x60}
      - {series: 'http_requests_total{job="ai-code-executor", method="POST", status="429"}', values: 0+1x20 30+10x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: []}
      - expr: *firing
        eval_time: 45m
        exp_samples: [{labels: '{alertname="ExecutorTurningCallersAway"}', value: 1}]

  - name: quick waits pass, and slow ones do not
    interval: 1m
    input_series:
      - {series: 'executor_phase_seconds_bucket{phase="sandbox", le="0.25"}', values: 0+10x20 200x40}
      - {series: 'executor_phase_seconds_bucket{phase="sandbox", le="1.0"}', values: 0+10x60}
      - {series: 'executor_phase_seconds_bucket{phase="sandbox", le="+Inf"}', values: 0+10x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: []}
      - expr: *firing
        eval_time: 45m
        exp_samples: [{labels: '{alertname="ExecutorPoolTooSlow"}', value: 1}]

  - name: a few mistakes pass, and a flood does not
    interval: 1m
    input_series:
      - {series: 'http_requests_total{job="ai-code-executor", method="POST", status="401"}', values: 0+1x10 20+10x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="ExecutorBadTokens"}', value: 1}]
