# Where the Grafana-managed rules send. Any of Grafana's integrations can take the webhook's place.
apiVersion: 1
contactPoints:
  - orgId: 1
    name: cdi-monitor
    receivers:
      - uid: cdi-webhook
        type: webhook
        settings:
          url: $GRAFANA_WEBHOOK_URL
