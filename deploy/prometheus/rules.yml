# Made by `python -m deploy.generate`; edit its sources instead.
groups:
- name: cdi-monitor
  rules:
  - alert: RecalibrationNeeded
    expr: |-
      max without (alert, summary, since, features, next_step, report, runbook) (
        cdi_alert_firing{alert="RecalibrationNeeded"} == 1
        or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="RecalibrationNeeded"}[1d]) == on (job, instance) group_left ()
        max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
      )
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.version }} (version {{ . }}){{ end }} needs recalibration'
      description: |-
        {{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="RecalibrationNeeded",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .summary }}
        It seems to have begun with the predictions of {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}{{ end }}
      next_step: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="RecalibrationNeeded",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .next_step }}{{ end }}{{ end }}'
      report_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="RecalibrationNeeded",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .report }}{{ end }}{{ end }}'
      runbook_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="RecalibrationNeeded",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .runbook }}{{ end }}{{ end }}'
  - alert: DiscriminationLost
    expr: |-
      max without (alert, summary, since, features, next_step, report, runbook) (
        cdi_alert_firing{alert="DiscriminationLost"} == 1
        or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="DiscriminationLost"}[1d]) == on (job, instance) group_left ()
        max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
      )
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.version }} (version {{ . }}){{ end }} no longer tells high risks from low'
      description: |-
        {{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="DiscriminationLost",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .summary }}
        It seems to have begun with the predictions of {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}{{ end }}
      next_step: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="DiscriminationLost",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .next_step }}{{ end }}{{ end }}'
      report_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="DiscriminationLost",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .report }}{{ end }}{{ end }}'
      runbook_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="DiscriminationLost",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .runbook }}{{ end }}{{ end }}'
  - alert: EarlierVersionsMiscalibrated
    expr: |-
      max without (alert, summary, since, features, next_step, report, runbook) (
        cdi_alert_firing{alert="EarlierVersionsMiscalibrated"} == 1
        or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="EarlierVersionsMiscalibrated"}[1d]) == on (job, instance) group_left ()
        max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
      )
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.version }} (version {{ . }}){{ end }} was miscalibrated in its earlier versions'
      description: |-
        {{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="EarlierVersionsMiscalibrated",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .summary }}
        It seems to have begun with the predictions of {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}{{ end }}
      next_step: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="EarlierVersionsMiscalibrated",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .next_step }}{{ end }}{{ end }}'
      report_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="EarlierVersionsMiscalibrated",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .report }}{{ end }}{{ end }}'
      runbook_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="EarlierVersionsMiscalibrated",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .runbook }}{{ end }}{{ end }}'
  - alert: EarlyMiscalibration
    expr: |-
      max without (alert, summary, since, features, next_step, report, runbook) (
        cdi_alert_firing{alert="EarlyMiscalibration"} == 1
        or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="EarlyMiscalibration"}[1d]) == on (job, instance) group_left ()
        max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
      )
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.version }} (version {{ . }}){{ end }} has events that do not match its recent predictions'
      description: |-
        {{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="EarlyMiscalibration",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .summary }}
        It seems to have begun with the predictions of {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}{{ end }}
      next_step: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="EarlyMiscalibration",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .next_step }}{{ end }}{{ end }}'
      report_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="EarlyMiscalibration",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .report }}{{ end }}{{ end }}'
      runbook_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="EarlyMiscalibration",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .runbook }}{{ end }}{{ end }}'
  - alert: CalibrationSlipping
    expr: |-
      max without (alert, summary, since, features, next_step, report, runbook) (
        cdi_alert_firing{alert="CalibrationSlipping"} == 1
        or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="CalibrationSlipping"}[1d]) == on (job, instance) group_left ()
        max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
      )
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.version }} (version {{ . }}){{ end }} shows early signs of miscalibration'
      description: |-
        {{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="CalibrationSlipping",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .summary }}
        It seems to have begun with the predictions of {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}{{ end }}
      next_step: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="CalibrationSlipping",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .next_step }}{{ end }}{{ end }}'
      report_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="CalibrationSlipping",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .report }}{{ end }}{{ end }}'
      runbook_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="CalibrationSlipping",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .runbook }}{{ end }}{{ end }}'
  - alert: SegmentMiscalibrated
    expr: |-
      max without (alert, summary, since, features, next_step, report, runbook) (
        cdi_alert_firing{alert="SegmentMiscalibrated"} == 1
        or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="SegmentMiscalibrated"}[1d]) == on (job, instance) group_left ()
        max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
      )
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.version }} (version {{ . }}){{ end }} is miscalibrated in one group'
      description: |-
        {{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="SegmentMiscalibrated",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .summary }}
        It seems to have begun with the predictions of {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}{{ end }}
      next_step: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="SegmentMiscalibrated",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .next_step }}{{ end }}{{ end }}'
      report_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="SegmentMiscalibrated",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .report }}{{ end }}{{ end }}'
      runbook_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="SegmentMiscalibrated",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .runbook }}{{ end }}{{ end }}'
  - alert: RecalibrationDue
    expr: |-
      max without (alert, summary, since, features, next_step, report, runbook) (
        cdi_alert_firing{alert="RecalibrationDue"} == 1
        or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="RecalibrationDue"}[1d]) == on (job, instance) group_left ()
        max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
      )
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.version }} (version {{ . }}){{ end }} is due for recalibration'
      description: |-
        {{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="RecalibrationDue",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .summary }}
        This forecast has stood since {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}{{ end }}
      next_step: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="RecalibrationDue",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .next_step }}{{ end }}{{ end }}'
      report_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="RecalibrationDue",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .report }}{{ end }}{{ end }}'
      runbook_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="RecalibrationDue",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .runbook }}{{ end }}{{ end }}'
  - alert: SuddenInputChange
    expr: |-
      max without (alert, summary, since, features, next_step, report, runbook) (
        cdi_alert_firing{alert="SuddenInputChange"} == 1
        or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="SuddenInputChange"}[1d]) == on (job, instance) group_left ()
        max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
      )
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.version }} (version {{ . }}){{ end }} has an input that changed suddenly'
      description: |-
        {{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="SuddenInputChange",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .summary }}
        It shows in the predictions made since {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}{{ end }}
      next_step: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="SuddenInputChange",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .next_step }}{{ end }}{{ end }}'
      report_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="SuddenInputChange",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .report }}{{ end }}{{ end }}'
      runbook_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="SuddenInputChange",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .runbook }}{{ end }}{{ end }}'
  - alert: FeatureDrift
    expr: |-
      max without (alert, summary, since, features, next_step, report, runbook) (
        cdi_alert_firing{alert="FeatureDrift"} == 1
        or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="FeatureDrift"}[1d]) == on (job, instance) group_left ()
        max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
      )
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.version }} (version {{ . }}){{ end }} is getting different inputs'
      description: |-
        {{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="FeatureDrift",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .summary }}
        It shows in the predictions made since {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}{{ end }}
      next_step: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="FeatureDrift",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .next_step }}{{ end }}{{ end }}'
      report_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="FeatureDrift",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .report }}{{ end }}{{ end }}'
      runbook_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="FeatureDrift",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .runbook }}{{ end }}{{ end }}'
  - alert: OutcomesStalled
    expr: |-
      max without (alert, summary, since, features, next_step, report, runbook) (
        cdi_alert_firing{alert="OutcomesStalled"} == 1
        or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="OutcomesStalled"}[1d]) == on (job, instance) group_left ()
        max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
      )
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.version }} (version {{ . }}){{ end }} is getting no outcomes'
      description: |-
        {{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="OutcomesStalled",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .summary }}
        Since {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}{{ end }}
      next_step: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="OutcomesStalled",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .next_step }}{{ end }}{{ end }}'
      report_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="OutcomesStalled",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .report }}{{ end }}{{ end }}'
      runbook_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="OutcomesStalled",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .runbook }}{{ end }}{{ end }}'
  - alert: OutcomesMissing
    expr: |-
      max without (alert, summary, since, features, next_step, report, runbook) (
        cdi_alert_firing{alert="OutcomesMissing"} == 1
        or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="OutcomesMissing"}[1d]) == on (job, instance) group_left ()
        max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
      )
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.version }} (version {{ . }}){{ end }} is missing outcomes'
      description: |-
        {{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="OutcomesMissing",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .summary }}
        Since {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}{{ end }}
      next_step: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="OutcomesMissing",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .next_step }}{{ end }}{{ end }}'
      report_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="OutcomesMissing",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .report }}{{ end }}{{ end }}'
      runbook_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="OutcomesMissing",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .runbook }}{{ end }}{{ end }}'
  - alert: OutcomesMissing
    expr: |-
      max without (alert, summary, since, features, next_step, report, runbook) (
        cdi_alert_firing{alert="OutcomesMissing"} == 1
        or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="OutcomesMissing"}[1d]) == on (job, instance) group_left ()
        max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
      )
      and ignoring (alert) last_over_time(cdi_alert_escalated{alert="OutcomesMissing"}[1d]) == 1
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.version }} (version {{ . }}){{ end }} is missing outcomes'
      description: |-
        {{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="OutcomesMissing",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .summary }}
        Since {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}{{ end }}
      next_step: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="OutcomesMissing",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .next_step }}{{ end }}{{ end }}'
      report_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="OutcomesMissing",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .report }}{{ end }}{{ end }}'
      runbook_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="OutcomesMissing",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .runbook }}{{ end }}{{ end }}'
  - alert: PredictionsStopped
    expr: |-
      max without (alert, summary, since, features, next_step, report, runbook) (
        cdi_alert_firing{alert="PredictionsStopped"} == 1
        or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="PredictionsStopped"}[1d]) == on (job, instance) group_left ()
        max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
      )
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.version }} (version {{ . }}){{ end }} is sending no predictions'
      description: |-
        {{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="PredictionsStopped",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .summary }}
        Since {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}{{ end }}
      next_step: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="PredictionsStopped",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .next_step }}{{ end }}{{ end }}'
      report_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="PredictionsStopped",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .report }}{{ end }}{{ end }}'
      runbook_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="PredictionsStopped",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .runbook }}{{ end }}{{ end }}'
  - alert: AssessmentFailing
    expr: |-
      max without (alert, summary, since, features, next_step, report, runbook) (
        cdi_alert_firing{alert="AssessmentFailing"} == 1
        or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="AssessmentFailing"}[1d]) == on (job, instance) group_left ()
        max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
      )
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.version }} (version {{ . }}){{ end }} cannot be assessed'
      description: |-
        {{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="AssessmentFailing",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .summary }}
        Since {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}{{ end }}
      next_step: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="AssessmentFailing",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .next_step }}{{ end }}{{ end }}'
      report_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="AssessmentFailing",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .report }}{{ end }}{{ end }}'
      runbook_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="AssessmentFailing",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .runbook }}{{ end }}{{ end }}'
  - alert: EventsRejected
    expr: |-
      max without (alert, summary, since, features, next_step, report, runbook) (
        cdi_alert_firing{alert="EventsRejected"} == 1
        or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="EventsRejected"}[1d]) == on (job, instance) group_left ()
        max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
      )
    keep_firing_for: 15m
    labels:
      severity: warning
    annotations:
      summary: cdi-monitor{{ with $labels.instance }} at {{ . }}{{ end }} is rejecting events
      description: |-
        {{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="EventsRejected",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .summary }}
        Since {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}{{ end }}
      next_step: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="EventsRejected",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .next_step }}{{ end }}{{ end }}'
      report_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="EventsRejected",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .report }}{{ end }}{{ end }}'
      runbook_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="EventsRejected",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .runbook }}{{ end }}{{ end }}'
  - alert: EventsLost
    expr: |-
      max without (alert, summary, since, features, next_step, report, runbook) (
        cdi_alert_firing{alert="EventsLost"} == 1
        or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="EventsLost"}[1d]) == on (job, instance) group_left ()
        max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
      )
    keep_firing_for: 15m
    labels:
      severity: critical
    annotations:
      summary: cdi-monitor{{ with $labels.instance }} at {{ . }}{{ end }} has lost events
      description: |-
        {{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="EventsLost",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .summary }}
        Since {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}{{ end }}
      next_step: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="EventsLost",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .next_step }}{{ end }}{{ end }}'
      report_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="EventsLost",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .report }}{{ end }}{{ end }}'
      runbook_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="EventsLost",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .runbook }}{{ end }}{{ end }}'
  - alert: SegmentLimitReached
    expr: |-
      max without (alert, summary, since, features, next_step, report, runbook) (
        cdi_alert_firing{alert="SegmentLimitReached"} == 1
        or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="SegmentLimitReached"}[1d]) == on (job, instance) group_left ()
        max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
      )
    keep_firing_for: 15m
    labels:
      severity: warning
    annotations:
      summary: cdi-monitor{{ with $labels.instance }} at {{ . }}{{ end }} has no place for more segments
      description: |-
        {{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="SegmentLimitReached",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .summary }}
        Since {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}{{ end }}
      next_step: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="SegmentLimitReached",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .next_step }}{{ end }}{{ end }}'
      report_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="SegmentLimitReached",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .report }}{{ end }}{{ end }}'
      runbook_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="SegmentLimitReached",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .runbook }}{{ end }}{{ end }}'
  - alert: NoPredictions
    expr: |-
      max without (alert, summary, since, features, next_step, report, runbook) (
        cdi_alert_firing{alert="NoPredictions"} == 1
        or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="NoPredictions"}[1d]) == on (job, instance) group_left ()
        max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
      )
    keep_firing_for: 15m
    labels:
      severity: warning
    annotations:
      summary: cdi-monitor{{ with $labels.instance }} at {{ . }}{{ end }} has had no predictions
      description: |-
        {{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="NoPredictions",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .summary }}
        Since {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}{{ end }}
      next_step: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="NoPredictions",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .next_step }}{{ end }}{{ end }}'
      report_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="NoPredictions",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .report }}{{ end }}{{ end }}'
      runbook_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="NoPredictions",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .runbook }}{{ end }}{{ end }}'
  - alert: ConsumerLagging
    expr: |-
      max without (alert, summary, since, features, next_step, report, runbook) (
        cdi_alert_firing{alert="ConsumerLagging"} == 1
        or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="ConsumerLagging"}[1d]) == on (job, instance) group_left ()
        max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
      )
    keep_firing_for: 15m
    labels:
      severity: warning
    annotations:
      summary: cdi-monitor{{ with $labels.instance }} at {{ . }}{{ end }} is behind Kafka
      description: |-
        {{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="ConsumerLagging",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .summary }}
        Since {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}{{ end }}
      next_step: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="ConsumerLagging",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .next_step }}{{ end }}{{ end }}'
      report_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="ConsumerLagging",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .report }}{{ end }}{{ end }}'
      runbook_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="ConsumerLagging",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .runbook }}{{ end }}{{ end }}'
  - alert: StoreFailing
    expr: |-
      max without (alert, summary, since, features, next_step, report, runbook) (
        cdi_alert_firing{alert="StoreFailing"} == 1
        or last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="StoreFailing"}[1d]) == on (job, instance) group_left ()
        max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[1d]))
      )
    keep_firing_for: 15m
    labels:
      severity: critical
    annotations:
      summary: cdi-monitor{{ with $labels.instance }} at {{ . }}{{ end }} cannot store events
      description: |-
        {{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="StoreFailing",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .summary }}
        Since {{ .since }}.{{ with .features }}
        Leading drifted features: {{ . }}.{{ end }}{{ end }}{{ end }}
      next_step: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="StoreFailing",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .next_step }}{{ end }}{{ end }}'
      report_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="StoreFailing",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .report }}{{ end }}{{ end }}'
      runbook_url: '{{ range query (printf `topk(1, last_over_time(cdi_alert_confirmed_timestamp_seconds{alert="StoreFailing",job=%q,instance=%q,model=%q,version=%q,segment=%q}[1d]))` $labels.job $labels.instance $labels.model $labels.version $labels.segment) }}{{ with .Labels }}{{ .runbook }}{{ end }}{{ end }}'
  - alert: MonitorDown
    expr: |-
      present_over_time(up{job="cdi-monitor"}[1d])
        unless on (job, instance) (cdi_assessment_age_seconds - cdi_assessment_interval_seconds < 600)
      or absent_over_time(up{job="cdi-monitor"}[1d])
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: cdi-monitor{{ with $labels.instance }} at {{ . }}{{ end }} is down, or has stopped assessing
      description: Prometheus is getting no fresh assessment, so no model is being watched.
      next_step: Check that the daemon runs, then its log and its disk, then the scrape error on Prometheus's Targets page.
      runbook_url: '{{ range query (printf `topk(1, last_over_time(cdi_monitor_info{job=%q,instance=%q}[1d]))` $labels.job $labels.instance) }}{{ with .Labels }}{{ .runbook }}#monitordown{{ end }}{{ end }}'
