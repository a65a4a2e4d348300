# A job is one stream. docs/running.md says what to do about each alert.
groups:
  - name: streamcost-service
    rules:
      - alert: StreamcostDown
        # With service discovery, a dead target has no `up` at all. A job is missed by name for a week,
        # and the last job for good.
        expr: |
          up{job=~".*streamcost.*"} == 0
          or (max by (job) (last_over_time(streamcost_build_info[7d])) unless max by (job) (up))
          or (absent(up{job=~".*streamcost.*"}) unless on () last_over_time(streamcost_build_info[7d]))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ or $labels.job "streamcost" }}: {{ or $labels.instance "every worker" }} cannot be scraped

      - alert: StreamcostRestarting
        # One good scrape starts every `for` over, so a crash loop fires none of the others.
        # A restart between two scrapes shows only in the start time, which only Linux reports.
        expr: |
          max by (job, instance) (changes(process_start_time_seconds{job=~".*streamcost.*"}[30m])) >= 3
          or max by (job, instance) (resets(up{job=~".*streamcost.*"}[30m])) >= 3
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }}: {{ $labels.instance }} has gone down {{ $value }} times in 30 minutes"

      - alert: StreamcostStalled
        expr: |
          max by (job, instance) (streamcost_ready) == 0
          or (
            sum by (job, instance) (streamcost_lag_records) > 0
            and sum by (job, instance) (rate(streamcost_records_total[2m])) == 0
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }}: {{ $labels.instance }} is not scoring"

      - alert: StreamcostLagGrowing
        expr: |
          sum by (job) (streamcost_lag_records) > 1000
          and deriv(sum by (job) (streamcost_lag_records)[10m:1m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: {{ $value | humanize }} records behind, and falling further"

      - alert: StreamcostTrainerDied
        expr: |
          max by (job, instance) (increase(streamcost_trainer_restarts_total[30m])) > 0
          or max by (job, instance) (max_over_time(streamcost_trainer_up[2m])) == 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: the trainer of {{ $labels.instance }} has died; nothing is lost"

      - alert: StreamcostTrainerBehind
        expr: max by (job, instance) (rate(streamcost_trainer_wait_seconds_total[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.job }}: {{ $labels.instance }} waits for its trainer
            {{ $value | humanizePercentage }} of the time

      - alert: StreamcostCheckpointOld
        expr: |
          time() - streamcost_checkpoint_timestamp_seconds > 300
          or (streamcost_alive unless streamcost_checkpoint_timestamp_seconds)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: {{ $labels.instance }} has no recent checkpoint"

      - alert: StreamcostDeadLetters
        expr: |
          sum by (job, reason) (rate(streamcost_dead_letters_total[15m]))
          / on (job) group_left sum by (job) (rate(streamcost_records_total[15m]))
          > 0.001
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: {{ $value | humanizePercentage }} of records are {{ $labels.reason }}"

      - alert: StreamcostInternalError
        # `increase` misses a letter that came before the process's first scrape, as after a restart.
        expr: |
          max by (job, instance) (increase(streamcost_dead_letters_total{reason="internal_error"}[1h])) > 0
          or (
            max by (job, instance) (max_over_time(streamcost_dead_letters_total{reason="internal_error"}[1h])) > 0
            unless on (job, instance) (
              last_over_time(streamcost_dead_letters_total{reason="internal_error"}[1d] offset 1h)
              unless on (job, instance) time() - process_start_time_seconds < 3600
            )
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: a record made {{ $labels.instance }} raise, and is now a dead letter"

  - name: streamcost-decisions
    interval: 1m
    rules:
      # A worker whose ledger shrank has lost its state, and is left out until the window has passed.
      - record: instance:streamcost_ledger_events:delta1d
        expr: sum by (job, instance) (delta(streamcost_ledger_events{kind="own"}[1d])) > 0

      # For each event, because a baseline that was added lately has decided fewer of them.
      - record: policy:streamcost_saved_per_event:delta1d
        expr: |
          (
            min without (flag) (sum by (job, policy, kind, flag) (
              delta(streamcost_ledger_reference[1d]) and on (job, instance) instance:streamcost_ledger_events:delta1d
            ))
            - sum by (job, policy, kind) (
              delta(streamcost_ledger_spent[1d]) and on (job, instance) instance:streamcost_ledger_events:delta1d
            )
          )
          / sum by (job, policy, kind) (
            delta(streamcost_ledger_events[1d]) and on (job, instance) instance:streamcost_ledger_events:delta1d
          )

      # Where events are blocked, the ledger is an estimate. Squared margins add up over workers and days.
      - record: instance:streamcost_saved_margin:squared
        expr: |
          (streamcost_estimated_saved{bound="high"} - ignoring (bound) streamcost_estimated_saved{bound="value"}) ^ 2

      - record: job:streamcost_most_saved_per_event:delta1d
        expr: |
          max by (job) (policy:streamcost_saved_per_event:delta1d{kind="own"})
          + sqrt(sum by (job) (clamp_min(delta(instance:streamcost_saved_margin:squared[1d]), 0)))
          / sum by (job) (instance:streamcost_ledger_events:delta1d)
          and min by (job) (streamcost_ledger_known) == 1

      - alert: StreamcostSavingLessThanBaseline
        # Never and always flagging save 0 at best. Fewer than 30 positives prove nothing.
        expr: |
          (
            job:streamcost_most_saved_per_event:delta1d < 0
            or job:streamcost_most_saved_per_event:delta1d
             < max by (job) (policy:streamcost_saved_per_event:delta1d{kind="baseline"})
          )
          and sum by (job) (
            delta(streamcost_ledger_events{kind="own", outcome=~"true_positive|false_negative"}[1d])
            and on (job, instance) instance:streamcost_ledger_events:delta1d
          ) >= 30
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: a baseline would have cost less over the last day"

      - record: job:streamcost_flags:increase1h
        expr: sum by (job) (increase(streamcost_flags_total[1h]))

      # How many flags the last hour would have had at the rate of the day before it.
      - record: job:streamcost_usual_flags:increase1h
        expr: |
          sum by (job) (increase(streamcost_events_total[1h]))
          * sum by (job) (increase(streamcost_flags_total[1d] offset 1h))
          / sum by (job) (increase(streamcost_events_total[1d] offset 1h))

      - alert: StreamcostFlagRateUnusual
        expr: |
          job:streamcost_flags:increase1h > 3 * job:streamcost_usual_flags:increase1h + 30
          or job:streamcost_flags:increase1h < (job:streamcost_usual_flags:increase1h - 30) / 3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: the flag rate is over three times, or under a third of, the usual"

      - alert: StreamcostLabelsDriedUp
        # With `for`, over a day, so that one nightly batch is enough.
        expr: |
          sum by (job) (increase(streamcost_labels_total[1d])) == 0
          and sum by (job) (increase(streamcost_events_total[1d])) > 0
          and sum by (job) (streamcost_coverage_labelled_events) > 0
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: events come, but no label has for over a day"

      - alert: StreamcostReportsDriedUp
        expr: max by (job) (streamcost_label_sources_dried_up) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: a source of reports has paused for far longer than usual"

      - alert: StreamcostWaitTooShort
        expr: |
          avg by (job) (streamcost_late_report_share) > 0.05
          and sum by (job) (increase(streamcost_late_reports_total[7d])) >= 5
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: {{ $value | humanizePercentage }} of reports come after the wait"

      - alert: StreamcostLabelsUnmatched
        expr: |
          sum by (job) (increase(streamcost_unmatched_labels_total[1d]))
          > 0.1 * sum by (job) (increase(streamcost_labels_total[1d])) + 5
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: over a tenth of the labels meet no event"

      - alert: StreamcostLabelsWaiting
        # A label counts as unmatched only after a whole wait. The minimum leaves out those that are just early.
        expr: |
          sum by (job) (min_over_time(streamcost_labels_waiting[30m]) - min_over_time(streamcost_labels_waiting[1d]))
          > 0.1 * sum by (job) (increase(streamcost_labels_total[1d])) + 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: {{ $value | humanize }} more labels wait for their event than a day ago"

      - alert: StreamcostMoneyUnknown
        expr: max by (job, kind) (streamcost_findings{kind=~"only_positives|flags_block"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: the labels do not fit the config ({{ $labels.kind }}); the log names the setting"

      - alert: StreamcostEventsEvicted
        expr: sum by (job) (increase(streamcost_dropped_events_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: labels.max_waiting drops events whole, so their reports are lost"

      - alert: StreamcostEventsMisdated
        # Events that are merely out of order are usual on a topic with several partitions.
        expr: sum by (job) (increase(streamcost_misdated_events_total[1h])) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: events are dated far ahead of the stream"

      - alert: StreamcostFieldUnusable
        expr: max by (job) (streamcost_unusable_fields) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: a field that the model knows has turned null or into strings"

      - alert: StreamcostInputChanged
        # The other kinds have alerts of their own, or are about the config and show in the log at a start.
        expr: |
          max by (job, kind, field) (
            streamcost_findings{kind=~"unit_changed|field_renamed|field_absent|field_constant|scores_shifted"}
          ) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.job }}: {{ $labels.kind }}{{ with $labels.field }}, of {{ printf "%q" . }}{{ end }}'

      - alert: StreamcostEverythingSkipped
        expr: |
          sum by (job) (increase(streamcost_skipped_total[1h])) > 100
          and sum by (job) (increase(streamcost_events_total[1h])) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: records are skipped, and no event has been scored for an hour"

      - alert: StreamcostLabelsDisagree
        expr: min by (job, source) (streamcost_label_disagreement_timestamp_seconds{bound="since"})
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.job }}: labels from {{ $labels.source }} disagree with the model far beyond chance,
            from {{ $value | humanizeTimestamp }} to
            {{ with printf "max(streamcost_label_disagreement_timestamp_seconds{job=%q, source=%q})"
            $labels.job $labels.source | query }}{{ . | first | value | humanizeTimestamp }}{{ end }}

      - alert: StreamcostReloadFailed
        expr: min by (job) (streamcost_config_last_reload_successful) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: the config was not reloaded, and the old one is in force"

      - alert: StreamcostBmpmUnsolved
        expr: |
          max by (job) (increase(streamcost_bmpm_failures_total[6h])) > 0
          and max by (job) (increase((streamcost_bmpm_solves_total - streamcost_bmpm_failures_total)[6h:1m])) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: every recent BMPM solve has failed"

  - name: streamcost-desk
    rules:
      - alert: StreamcostQueueOld
        expr: max by (job) (streamcost_desk_oldest_case_seconds) > 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: the oldest open case has waited {{ $value | humanizeDuration }}"

      - alert: StreamcostDeskCutOff
        expr: max by (job) (streamcost_desk_connected) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }}: the desk cannot reach Kafka, and takes no verdicts"
