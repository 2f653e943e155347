# Made by `python -m deploy.generate`; edit its sources instead.
apiVersion: 1
groups:
- orgId: 1
  name: cdi-monitor
  folder: cdi-monitor
  interval: 1m
  rules:
  - uid: cdi-recalibrationneeded
    title: RecalibrationNeeded
    condition: C
    data:
    - refId: A
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          max without (alert, summary, since, features, next_step, report, runbook) (
            cdi_alert_firing{alert="RecalibrationNeeded"} == 1
            or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="RecalibrationNeeded"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        expr: |-
          last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="RecalibrationNeeded"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          or on () vector(0)
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: math
        expression: $A > 0
    for: 0s
    keepFiringFor: 0s
    missing_series_evals_to_resolve: 2
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.version }} (version {{ . }}){{ end }} needs recalibration'
      description: |-
        {{ with $values.B.Labels }}{{ .summary }}
        It seems to have begun with the predictions of {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}
      next_step: '{{ with $values.B.Labels }}{{ .next_step }}{{ end }}'
      report_url: '{{ with $values.B.Labels }}{{ .report }}{{ end }}'
      runbook_url: '{{ with $values.B.Labels }}{{ .runbook }}{{ end }}'
    notification_settings:
      receiver: cdi-monitor
      group_by:
      - grafana_folder
      - alertname
      - instance
      - model
      - version
      repeat_interval: 1d
  - uid: cdi-discriminationlost
    title: DiscriminationLost
    condition: C
    data:
    - refId: A
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          max without (alert, summary, since, features, next_step, report, runbook) (
            cdi_alert_firing{alert="DiscriminationLost"} == 1
            or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="DiscriminationLost"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        expr: |-
          last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="DiscriminationLost"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          or on () vector(0)
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: math
        expression: $A > 0
    for: 0s
    keepFiringFor: 0s
    missing_series_evals_to_resolve: 2
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.version }} (version {{ . }}){{ end }} no longer tells high risks from low'
      description: |-
        {{ with $values.B.Labels }}{{ .summary }}
        It seems to have begun with the predictions of {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}
      next_step: '{{ with $values.B.Labels }}{{ .next_step }}{{ end }}'
      report_url: '{{ with $values.B.Labels }}{{ .report }}{{ end }}'
      runbook_url: '{{ with $values.B.Labels }}{{ .runbook }}{{ end }}'
    notification_settings:
      receiver: cdi-monitor
      group_by:
      - grafana_folder
      - alertname
      - instance
      - model
      - version
      repeat_interval: 4d
  - uid: cdi-earlierversionsmiscalibrated
    title: EarlierVersionsMiscalibrated
    condition: C
    data:
    - refId: A
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          max without (alert, summary, since, features, next_step, report, runbook) (
            cdi_alert_firing{alert="EarlierVersionsMiscalibrated"} == 1
            or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="EarlierVersionsMiscalibrated"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        expr: |-
          last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="EarlierVersionsMiscalibrated"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          or on () vector(0)
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: math
        expression: $A > 0
    for: 0s
    keepFiringFor: 0s
    missing_series_evals_to_resolve: 2
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.version }} (version {{ . }}){{ end }} was miscalibrated in its earlier versions'
      description: |-
        {{ with $values.B.Labels }}{{ .summary }}
        It seems to have begun with the predictions of {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}
      next_step: '{{ with $values.B.Labels }}{{ .next_step }}{{ end }}'
      report_url: '{{ with $values.B.Labels }}{{ .report }}{{ end }}'
      runbook_url: '{{ with $values.B.Labels }}{{ .runbook }}{{ end }}'
    notification_settings:
      receiver: cdi-monitor
      group_by:
      - grafana_folder
      - alertname
      - instance
      - model
      - version
      repeat_interval: 1d
  - uid: cdi-earlymiscalibration
    title: EarlyMiscalibration
    condition: C
    data:
    - refId: A
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          max without (alert, summary, since, features, next_step, report, runbook) (
            cdi_alert_firing{alert="EarlyMiscalibration"} == 1
            or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="EarlyMiscalibration"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        expr: |-
          last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="EarlyMiscalibration"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          or on () vector(0)
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: math
        expression: $A > 0
    for: 0s
    keepFiringFor: 0s
    missing_series_evals_to_resolve: 2
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.version }} (version {{ . }}){{ end }} has events that do not match its recent predictions'
      description: |-
        {{ with $values.B.Labels }}{{ .summary }}
        It seems to have begun with the predictions of {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}
      next_step: '{{ with $values.B.Labels }}{{ .next_step }}{{ end }}'
      report_url: '{{ with $values.B.Labels }}{{ .report }}{{ end }}'
      runbook_url: '{{ with $values.B.Labels }}{{ .runbook }}{{ end }}'
    notification_settings:
      receiver: cdi-monitor
      group_by:
      - grafana_folder
      - alertname
      - instance
      - model
      - version
      repeat_interval: 4d
  - uid: cdi-calibrationslipping
    title: CalibrationSlipping
    condition: C
    data:
    - refId: A
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          max without (alert, summary, since, features, next_step, report, runbook) (
            cdi_alert_firing{alert="CalibrationSlipping"} == 1
            or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="CalibrationSlipping"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        expr: |-
          last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="CalibrationSlipping"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          or on () vector(0)
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: math
        expression: $A > 0
    for: 0s
    keepFiringFor: 0s
    missing_series_evals_to_resolve: 2
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.version }} (version {{ . }}){{ end }} shows early signs of miscalibration'
      description: |-
        {{ with $values.B.Labels }}{{ .summary }}
        It seems to have begun with the predictions of {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}
      next_step: '{{ with $values.B.Labels }}{{ .next_step }}{{ end }}'
      report_url: '{{ with $values.B.Labels }}{{ .report }}{{ end }}'
      runbook_url: '{{ with $values.B.Labels }}{{ .runbook }}{{ end }}'
    notification_settings:
      receiver: cdi-monitor
      group_by:
      - grafana_folder
      - alertname
      - instance
      - model
      - version
      repeat_interval: 4d
  - uid: cdi-segmentmiscalibrated
    title: SegmentMiscalibrated
    condition: C
    data:
    - refId: A
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          max without (alert, summary, since, features, next_step, report, runbook) (
            cdi_alert_firing{alert="SegmentMiscalibrated"} == 1
            or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="SegmentMiscalibrated"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        expr: |-
          last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="SegmentMiscalibrated"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          or on () vector(0)
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: math
        expression: $A > 0
    for: 0s
    keepFiringFor: 0s
    missing_series_evals_to_resolve: 2
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.version }} (version {{ . }}){{ end }} is miscalibrated in one group'
      description: |-
        {{ with $values.B.Labels }}{{ .summary }}
        It seems to have begun with the predictions of {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}
      next_step: '{{ with $values.B.Labels }}{{ .next_step }}{{ end }}'
      report_url: '{{ with $values.B.Labels }}{{ .report }}{{ end }}'
      runbook_url: '{{ with $values.B.Labels }}{{ .runbook }}{{ end }}'
    notification_settings:
      receiver: cdi-monitor
      group_by:
      - grafana_folder
      - alertname
      - instance
      - model
      - version
      repeat_interval: 4d
  - uid: cdi-recalibrationdue
    title: RecalibrationDue
    condition: C
    data:
    - refId: A
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          max without (alert, summary, since, features, next_step, report, runbook) (
            cdi_alert_firing{alert="RecalibrationDue"} == 1
            or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="RecalibrationDue"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        expr: |-
          last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="RecalibrationDue"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          or on () vector(0)
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: math
        expression: $A > 0
    for: 0s
    keepFiringFor: 0s
    missing_series_evals_to_resolve: 2
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.version }} (version {{ . }}){{ end }} is due for recalibration'
      description: |-
        {{ with $values.B.Labels }}{{ .summary }}
        This forecast has stood since {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}
      next_step: '{{ with $values.B.Labels }}{{ .next_step }}{{ end }}'
      report_url: '{{ with $values.B.Labels }}{{ .report }}{{ end }}'
      runbook_url: '{{ with $values.B.Labels }}{{ .runbook }}{{ end }}'
    notification_settings:
      receiver: cdi-monitor
      group_by:
      - grafana_folder
      - alertname
      - instance
      - model
      - version
      repeat_interval: 4d
  - uid: cdi-suddeninputchange
    title: SuddenInputChange
    condition: C
    data:
    - refId: A
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          max without (alert, summary, since, features, next_step, report, runbook) (
            cdi_alert_firing{alert="SuddenInputChange"} == 1
            or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="SuddenInputChange"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        expr: |-
          last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="SuddenInputChange"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          or on () vector(0)
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: math
        expression: $A > 0
    for: 0s
    keepFiringFor: 0s
    missing_series_evals_to_resolve: 2
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.version }} (version {{ . }}){{ end }} has an input that changed suddenly'
      description: |-
        {{ with $values.B.Labels }}{{ .summary }}
        It shows in the predictions made since {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}
      next_step: '{{ with $values.B.Labels }}{{ .next_step }}{{ end }}'
      report_url: '{{ with $values.B.Labels }}{{ .report }}{{ end }}'
      runbook_url: '{{ with $values.B.Labels }}{{ .runbook }}{{ end }}'
    notification_settings:
      receiver: cdi-monitor
      group_by:
      - grafana_folder
      - alertname
      - instance
      - model
      - version
      repeat_interval: 4d
  - uid: cdi-featuredrift
    title: FeatureDrift
    condition: C
    data:
    - refId: A
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          max without (alert, summary, since, features, next_step, report, runbook) (
            cdi_alert_firing{alert="FeatureDrift"} == 1
            or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="FeatureDrift"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        expr: |-
          last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="FeatureDrift"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          or on () vector(0)
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: math
        expression: $A > 0
    for: 0s
    keepFiringFor: 0s
    missing_series_evals_to_resolve: 2
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.version }} (version {{ . }}){{ end }} is getting different inputs'
      description: |-
        {{ with $values.B.Labels }}{{ .summary }}
        It shows in the predictions made since {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}
      next_step: '{{ with $values.B.Labels }}{{ .next_step }}{{ end }}'
      report_url: '{{ with $values.B.Labels }}{{ .report }}{{ end }}'
      runbook_url: '{{ with $values.B.Labels }}{{ .runbook }}{{ end }}'
    notification_settings:
      receiver: cdi-monitor
      group_by:
      - grafana_folder
      - alertname
      - instance
      - model
      - version
      repeat_interval: 4d
  - uid: cdi-outcomesstalled
    title: OutcomesStalled
    condition: C
    data:
    - refId: A
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          max without (alert, summary, since, features, next_step, report, runbook) (
            cdi_alert_firing{alert="OutcomesStalled"} == 1
            or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="OutcomesStalled"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        expr: |-
          last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="OutcomesStalled"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          or on () vector(0)
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: math
        expression: $A > 0
    for: 0s
    keepFiringFor: 0s
    missing_series_evals_to_resolve: 2
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.version }} (version {{ . }}){{ end }} is getting no outcomes'
      description: |-
        {{ with $values.B.Labels }}{{ .summary }}
        Since {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}
      next_step: '{{ with $values.B.Labels }}{{ .next_step }}{{ end }}'
      report_url: '{{ with $values.B.Labels }}{{ .report }}{{ end }}'
      runbook_url: '{{ with $values.B.Labels }}{{ .runbook }}{{ end }}'
    notification_settings:
      receiver: cdi-monitor
      group_by:
      - grafana_folder
      - alertname
      - instance
      - model
      - version
      repeat_interval: 4d
  - uid: cdi-outcomesmissing
    title: OutcomesMissing
    condition: C
    data:
    - refId: A
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          max without (alert, summary, since, features, next_step, report, runbook) (
            cdi_alert_firing{alert="OutcomesMissing"} == 1
            or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="OutcomesMissing"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        expr: |-
          last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="OutcomesMissing"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          or on () vector(0)
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: math
        expression: $A > 0
    for: 0s
    keepFiringFor: 0s
    missing_series_evals_to_resolve: 2
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.version }} (version {{ . }}){{ end }} is missing outcomes'
      description: |-
        {{ with $values.B.Labels }}{{ .summary }}
        Since {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}
      next_step: '{{ with $values.B.Labels }}{{ .next_step }}{{ end }}'
      report_url: '{{ with $values.B.Labels }}{{ .report }}{{ end }}'
      runbook_url: '{{ with $values.B.Labels }}{{ .runbook }}{{ end }}'
    notification_settings:
      receiver: cdi-monitor
      group_by:
      - grafana_folder
      - alertname
      - instance
      - model
      - version
      repeat_interval: 4d
  - uid: cdi-outcomesmissing-critical
    title: OutcomesMissing (critical)
    condition: C
    data:
    - refId: A
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          max without (alert, summary, since, features, next_step, report, runbook) (
            cdi_alert_firing{alert="OutcomesMissing"} == 1
            or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="OutcomesMissing"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          )
          and ignoring (alert) last_over_time(cdi_alert_escalated{alert="OutcomesMissing"}[1d]) == 1
        instant: true
        range: false
    - refId: B
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        expr: |-
          last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="OutcomesMissing"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          or on () vector(0)
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: math
        expression: $A > 0
    for: 0s
    keepFiringFor: 0s
    missing_series_evals_to_resolve: 2
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.version }} (version {{ . }}){{ end }} is missing outcomes'
      description: |-
        {{ with $values.B.Labels }}{{ .summary }}
        Since {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}
      next_step: '{{ with $values.B.Labels }}{{ .next_step }}{{ end }}'
      report_url: '{{ with $values.B.Labels }}{{ .report }}{{ end }}'
      runbook_url: '{{ with $values.B.Labels }}{{ .runbook }}{{ end }}'
    notification_settings:
      receiver: cdi-monitor
      group_by:
      - grafana_folder
      - alertname
      - instance
      - model
      - version
      repeat_interval: 1d
  - uid: cdi-predictionsstopped
    title: PredictionsStopped
    condition: C
    data:
    - refId: A
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          max without (alert, summary, since, features, next_step, report, runbook) (
            cdi_alert_firing{alert="PredictionsStopped"} == 1
            or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="PredictionsStopped"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        expr: |-
          last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="PredictionsStopped"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          or on () vector(0)
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: math
        expression: $A > 0
    for: 0s
    keepFiringFor: 0s
    missing_series_evals_to_resolve: 2
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.version }} (version {{ . }}){{ end }} is sending no predictions'
      description: |-
        {{ with $values.B.Labels }}{{ .summary }}
        Since {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}
      next_step: '{{ with $values.B.Labels }}{{ .next_step }}{{ end }}'
      report_url: '{{ with $values.B.Labels }}{{ .report }}{{ end }}'
      runbook_url: '{{ with $values.B.Labels }}{{ .runbook }}{{ end }}'
    notification_settings:
      receiver: cdi-monitor
      group_by:
      - grafana_folder
      - alertname
      - instance
      - model
      - version
      repeat_interval: 4d
  - uid: cdi-assessmentfailing
    title: AssessmentFailing
    condition: C
    data:
    - refId: A
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          max without (alert, summary, since, features, next_step, report, runbook) (
            cdi_alert_firing{alert="AssessmentFailing"} == 1
            or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="AssessmentFailing"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        expr: |-
          last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="AssessmentFailing"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          or on () vector(0)
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: math
        expression: $A > 0
    for: 0s
    keepFiringFor: 0s
    missing_series_evals_to_resolve: 2
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.version }} (version {{ . }}){{ end }} cannot be assessed'
      description: |-
        {{ with $values.B.Labels }}{{ .summary }}
        Since {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}
      next_step: '{{ with $values.B.Labels }}{{ .next_step }}{{ end }}'
      report_url: '{{ with $values.B.Labels }}{{ .report }}{{ end }}'
      runbook_url: '{{ with $values.B.Labels }}{{ .runbook }}{{ end }}'
    notification_settings:
      receiver: cdi-monitor
      group_by:
      - grafana_folder
      - alertname
      - instance
      - model
      - version
      repeat_interval: 1d
  - uid: cdi-eventsrejected
    title: EventsRejected
    condition: C
    data:
    - refId: A
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          max without (alert, summary, since, features, next_step, report, runbook) (
            cdi_alert_firing{alert="EventsRejected"} == 1
            or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="EventsRejected"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        expr: |-
          last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="EventsRejected"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          or on () vector(0)
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: math
        expression: $A > 0
    for: 0s
    keepFiringFor: 15m
    missing_series_evals_to_resolve: 15
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: cdi-monitor{{ with $labels.instance }} at {{ . }}{{ end }} is rejecting events
      description: |-
        {{ with $values.B.Labels }}{{ .summary }}
        Since {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}
      next_step: '{{ with $values.B.Labels }}{{ .next_step }}{{ end }}'
      report_url: '{{ with $values.B.Labels }}{{ .report }}{{ end }}'
      runbook_url: '{{ with $values.B.Labels }}{{ .runbook }}{{ end }}'
    notification_settings:
      receiver: cdi-monitor
      group_by:
      - grafana_folder
      - alertname
      - instance
      - model
      - version
      repeat_interval: 4d
  - uid: cdi-eventslost
    title: EventsLost
    condition: C
    data:
    - refId: A
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          max without (alert, summary, since, features, next_step, report, runbook) (
            cdi_alert_firing{alert="EventsLost"} == 1
            or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="EventsLost"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        expr: |-
          last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="EventsLost"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          or on () vector(0)
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: math
        expression: $A > 0
    for: 0s
    keepFiringFor: 15m
    missing_series_evals_to_resolve: 15
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: critical
    annotations:
      summary: cdi-monitor{{ with $labels.instance }} at {{ . }}{{ end }} has lost events
      description: |-
        {{ with $values.B.Labels }}{{ .summary }}
        Since {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}
      next_step: '{{ with $values.B.Labels }}{{ .next_step }}{{ end }}'
      report_url: '{{ with $values.B.Labels }}{{ .report }}{{ end }}'
      runbook_url: '{{ with $values.B.Labels }}{{ .runbook }}{{ end }}'
    notification_settings:
      receiver: cdi-monitor
      group_by:
      - grafana_folder
      - alertname
      - instance
      - model
      - version
      repeat_interval: 1d
  - uid: cdi-segmentlimitreached
    title: SegmentLimitReached
    condition: C
    data:
    - refId: A
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          max without (alert, summary, since, features, next_step, report, runbook) (
            cdi_alert_firing{alert="SegmentLimitReached"} == 1
            or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="SegmentLimitReached"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        expr: |-
          last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="SegmentLimitReached"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          or on () vector(0)
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: math
        expression: $A > 0
    for: 0s
    keepFiringFor: 15m
    missing_series_evals_to_resolve: 15
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: cdi-monitor{{ with $labels.instance }} at {{ . }}{{ end }} has no place for more segments
      description: |-
        {{ with $values.B.Labels }}{{ .summary }}
        Since {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}
      next_step: '{{ with $values.B.Labels }}{{ .next_step }}{{ end }}'
      report_url: '{{ with $values.B.Labels }}{{ .report }}{{ end }}'
      runbook_url: '{{ with $values.B.Labels }}{{ .runbook }}{{ end }}'
    notification_settings:
      receiver: cdi-monitor
      group_by:
      - grafana_folder
      - alertname
      - instance
      - model
      - version
      repeat_interval: 4d
  - uid: cdi-nopredictions
    title: NoPredictions
    condition: C
    data:
    - refId: A
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          max without (alert, summary, since, features, next_step, report, runbook) (
            cdi_alert_firing{alert="NoPredictions"} == 1
            or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="NoPredictions"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        expr: |-
          last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="NoPredictions"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          or on () vector(0)
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: math
        expression: $A > 0
    for: 0s
    keepFiringFor: 15m
    missing_series_evals_to_resolve: 15
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: cdi-monitor{{ with $labels.instance }} at {{ . }}{{ end }} has had no predictions
      description: |-
        {{ with $values.B.Labels }}{{ .summary }}
        Since {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}
      next_step: '{{ with $values.B.Labels }}{{ .next_step }}{{ end }}'
      report_url: '{{ with $values.B.Labels }}{{ .report }}{{ end }}'
      runbook_url: '{{ with $values.B.Labels }}{{ .runbook }}{{ end }}'
    notification_settings:
      receiver: cdi-monitor
      group_by:
      - grafana_folder
      - alertname
      - instance
      - model
      - version
      repeat_interval: 4d
  - uid: cdi-consumerlagging
    title: ConsumerLagging
    condition: C
    data:
    - refId: A
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          max without (alert, summary, since, features, next_step, report, runbook) (
            cdi_alert_firing{alert="ConsumerLagging"} == 1
            or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="ConsumerLagging"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        expr: |-
          last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="ConsumerLagging"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          or on () vector(0)
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: math
        expression: $A > 0
    for: 0s
    keepFiringFor: 15m
    missing_series_evals_to_resolve: 15
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: cdi-monitor{{ with $labels.instance }} at {{ . }}{{ end }} is behind Kafka
      description: |-
        {{ with $values.B.Labels }}{{ .summary }}
        Since {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}
      next_step: '{{ with $values.B.Labels }}{{ .next_step }}{{ end }}'
      report_url: '{{ with $values.B.Labels }}{{ .report }}{{ end }}'
      runbook_url: '{{ with $values.B.Labels }}{{ .runbook }}{{ end }}'
    notification_settings:
      receiver: cdi-monitor
      group_by:
      - grafana_folder
      - alertname
      - instance
      - model
      - version
      repeat_interval: 4d
  - uid: cdi-storefailing
    title: StoreFailing
    condition: C
    data:
    - refId: A
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          max without (alert, summary, since, features, next_step, report, runbook) (
            cdi_alert_firing{alert="StoreFailing"} == 1
            or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="StoreFailing"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        expr: |-
          last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="StoreFailing"}[1d]) == on (job, instance) group_left ()
            max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
          or on () vector(0)
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: math
        expression: $A > 0
    for: 0s
    keepFiringFor: 15m
    missing_series_evals_to_resolve: 15
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: critical
    annotations:
      summary: cdi-monitor{{ with $labels.instance }} at {{ . }}{{ end }} cannot store events
      description: |-
        {{ with $values.B.Labels }}{{ .summary }}
        Since {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}
      next_step: '{{ with $values.B.Labels }}{{ .next_step }}{{ end }}'
      report_url: '{{ with $values.B.Labels }}{{ .report }}{{ end }}'
      runbook_url: '{{ with $values.B.Labels }}{{ .runbook }}{{ end }}'
    notification_settings:
      receiver: cdi-monitor
      group_by:
      - grafana_folder
      - alertname
      - instance
      - model
      - version
      repeat_interval: 1d
  - uid: cdi-monitordown
    title: MonitorDown
    condition: C
    data:
    - refId: A
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          present_over_time(up{job="cdi-monitor"}[1d])
            unless on (job, instance) (cdi_assessment_age_seconds - cdi_assessment_interval_seconds < 600)
          or absent_over_time(up{job="cdi-monitor"}[1d])
        instant: true
        range: false
    - refId: B
      datasourceUid: cdi-prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        expr: |-
          last_over_time(cdi_monitor_info[1d])
          or on () vector(0)
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: math
        expression: $A > 0
    for: 5m
    keepFiringFor: 0s
    missing_series_evals_to_resolve: 2
    noDataState: OK
    execErrState: Alerting
    labels:
      severity: critical
    annotations:
      summary: cdi-monitor{{ with $labels.instance }} at {{ . }}{{ end }} is down, or has stopped assessing
      description: Prometheus is getting no fresh assessment, so no model is being watched.
      next_step: Check that the daemon runs, then its log and its disk, then the scrape error on Prometheus's Targets page.
      runbook_url: '{{ with $values.B.Labels }}{{ .runbook }}#monitordown{{ end }}'
    notification_settings:
      receiver: cdi-monitor
      group_by:
      - grafana_folder
      - alertname
      - instance
      - model
      - version
      repeat_interval: 1d
