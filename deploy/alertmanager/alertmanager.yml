# As shipped, alerts show in Alertmanager and are sent to nobody. To send them, fill in a receiver below,
# and put its name in place of `nobody` in the two routes.

templates:
  - cdi-monitor.tmpl

route:
  receiver: nobody
  # One fault is one incident. The segments of one version share a notification.
  group_by: [alertname, instance, model, version]
  group_wait: 30s
  group_interval: 5m
  routes:
    - matchers: ['severity="critical"']
      receiver: nobody  # pagerduty, say
      repeat_interval: 1d
    - matchers: ['severity="warning"']
      receiver: nobody  # slack or email, say
      repeat_interval: 4d

inhibit_rules:
  - source_matchers: ['alertname="RecalibrationNeeded"']
    target_matchers: ['alertname=~"EarlyMiscalibration|CalibrationSlipping|RecalibrationDue"']
    equal: [instance, model, version]
  - source_matchers: ['alertname="EarlyMiscalibration"']
    target_matchers: ['alertname="CalibrationSlipping"']
    equal: [instance, model, version]
  - source_matchers: ['alertname="EarlierVersionsMiscalibrated"']
    target_matchers: ['alertname="EarlyMiscalibration"']
    equal: [instance, model]
  # A warning that has turned critical fires under both severities.
  - source_matchers: ['severity="critical"']
    target_matchers: ['severity="warning"']
    equal: [alertname, instance, model, version]
  - source_matchers: ['alertname="OutcomesStalled"']
    target_matchers: ['alertname="OutcomesMissing"', 'severity="warning"']
    equal: [instance, model, version]
  - source_matchers: ['alertname="ConsumerLagging"']
    target_matchers: ['alertname=~"OutcomesStalled|PredictionsStopped"']
    equal: [instance]
  # The other alerts are then only held, and must not seem to resolve when the hold runs out.
  - source_matchers: ['alertname="MonitorDown"']
    target_matchers: ['alertname!="MonitorDown"']
    equal: [job, instance]

receivers:
  - name: nobody

  - name: slack
    slack_configs:
      - api_url_file: /etc/alertmanager/secrets/slack_url
        channel: '#model-alerts'
        send_resolved: true
        title: '{{ template "cdi.slack.title" . }}'
        fallback: '{{ template "cdi.slack.title" . }}'
        title_link: '{{ .CommonAnnotations.report_url }}'
        text: '{{ template "cdi.slack.text" . }}'
        color: '{{ template "cdi.slack.color" . }}'
        mrkdwn_in: [pretext]  # not the text, where a name's _ and * must stay as they are

  - name: pagerduty
    pagerduty_configs:
      - routing_key_file: /etc/alertmanager/secrets/pagerduty_key
        description: '{{ .CommonAnnotations.summary }}'
        severity: '{{ .CommonLabels.severity }}'
        client: the runbook
        client_url: '{{ .CommonAnnotations.runbook_url }}'
        details:
          firing: '{{ template "cdi.text" . }}'

  - name: email
    email_configs:
      - to: ml-oncall@example.org
        from: cdi-monitor@example.org
        smarthost: smtp.example.org:587
        auth_username: cdi-monitor
        auth_password_file: /etc/alertmanager/secrets/smtp_password
        send_resolved: true
        headers:
          Subject: '{{ template "cdi.title" . }}'
        text: '{{ template "cdi.text" . }}'
        html: '{{ template "cdi.html" . }}'

  - name: webhook
    webhook_configs:
      - url: https://hooks.example.org/cdi-monitor
