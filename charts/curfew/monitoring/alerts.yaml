# Every replica counts every run, so replicas are combined with max and never added.
# A counter that Prometheus first sees above zero has no increase: `unless ... offset` catches those.

- alert: CurfewUnknownSideEffect
  expr: max by (namespace) (curfew_unresolved_writes) > 0
  labels: {severity: warning}
  annotations:
    summary: A run ended with a call that may or may not have written.
    description: >-
      Find the run in namespace {{ $labels.namespace }}. `curfew timeline RUN` lists such calls first, and
      `curfew resolve` closes one.

- alert: CurfewCallWaitsForApproval
  expr: max by (namespace) (min_over_time(curfew_pending_approvals[10m])) > 0
  for: 1m
  labels: {severity: warning}
  annotations:
    summary: Calls have waited for a person for ten minutes.
    description: In namespace {{ $labels.namespace }}, `curfew list` shows the run, and `curfew timeline RUN` the call.

- alert: CurfewRunLost
  expr: |-
    max by (namespace, reason) (
      increase(curfew_runs_finished_total{reason=~"GatewayFailed|PodLost"}[15m]) > 0
      or (curfew_runs_finished_total{reason=~"GatewayFailed|PodLost"} > 0 unless curfew_runs_finished_total offset 15m)
    )
  labels: {severity: warning}
  annotations:
    summary: A run failed through no fault of its agent.
    description: A run in namespace {{ $labels.namespace }} ended as {{ $labels.reason }}. Its status.message says why.

- alert: CurfewCallsTimingOut
  expr: |-
    max by (server, tool) (
      sum without (outcome) (increase(curfew_call_duration_seconds_count{outcome="TimedOut"}[15m]))
      / (sum without (outcome) (increase(curfew_call_duration_seconds_count[15m])) >= 10)
    ) > 0.2
  for: 5m
  labels: {severity: warning}
  annotations:
    summary: Many calls of one tool time out.
    description: >-
      {{ $value | humanizePercentage }} of calls to {{ $labels.server }}/{{ $labels.tool }} time out.
      Check the server, or measure the tool with `curfew suggest`.

- alert: CurfewStopsAreSlow
  expr: |-
    max(
      increase(curfew_stop_to_cancellation_seconds_count[15m])
      - ignoring (le) increase(curfew_stop_to_cancellation_seconds_bucket{le=~"5(\\.0)?"}[15m])
    ) > 0.5
  labels: {severity: warning}
  annotations:
    summary: A stop took over 5 seconds to cancel its run's calls.
    description: Check the API server, the kubelets, and that the nodes' clocks agree.

- alert: CurfewRunHeld
  expr: max by (namespace, reason) (curfew_runs_held{reason!="HoldRequested"}) > 0
  labels: {severity: warning}
  annotations:
    summary: A run has used up its budget, and waits for more.
    description: >-
      A run in namespace {{ $labels.namespace }} is held as {{ $labels.reason }}. Unless someone runs
      `curfew extend` on it, it ends at its deadline.

- alert: CurfewQuotaNearlySpent
  expr: max by (namespace, quota, period, budget) (curfew_quota_spent / (curfew_quota_limit > 0)) >= 0.8
  labels: {severity: warning}
  annotations:
    summary: A team has spent 80% of a quota.
    description: >-
      {{ $labels.namespace }}/{{ $labels.quota }} has spent {{ $value | humanizePercentage }} of its
      {{ $labels.budget }} for the {{ $labels.period }}. Runs that do not fit in the rest wait until it resets.

- alert: CurfewQuotaQueueIsLong
  expr: max by (namespace, quota) (min_over_time(curfew_quota_queued[15m])) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: Runs have been waiting under a quota for half an hour.
    description: >-
      {{ $labels.namespace }}/{{ $labels.quota }} has {{ $value }} or more runs in its queue. The status.message of
      each says what it waits for.

- alert: CurfewQuotaInvalid
  expr: max by (namespace, quota) (curfew_quota_invalid) > 0
  labels: {severity: warning}
  annotations:
    summary: A quota cannot be understood, so it admits no run.
    description: The status.problem of {{ $labels.namespace }}/{{ $labels.quota }} says what to mend.

- alert: CurfewOperatorDown
  expr: absent(curfew_operator_queue_depth)
  for: 5m
  labels: {severity: critical}
  annotations:
    summary: Prometheus sees no Curfew operator.
    description: Budgets still hold, but no run starts. To stop a run now, annotate its pod with curfew.dev/stop.

- alert: CurfewOperatorErrors
  expr: max(increase(curfew_operator_errors_total[5m])) > 5
  for: 10m
  labels: {severity: warning}
  annotations:
    summary: The Curfew operator keeps failing and retrying.
    description: Its log names the run and the error.

- alert: CurfewOperatorBacklog
  expr: max(min_over_time(curfew_operator_queue_depth[5m])) > 100
  for: 5m
  labels: {severity: warning}
  annotations:
    summary: The Curfew operator does not keep up.
    description: Runs start and finish late. Check the operator's CPU limit and the API server's throttling.
