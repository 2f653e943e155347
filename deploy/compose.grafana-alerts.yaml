# Adds the Grafana-managed alert rules to compose.yaml, for teams that notify from Grafana.
services:
  grafana:
    environment:
      GRAFANA_WEBHOOK_URL: ${GRAFANA_WEBHOOK_URL:?put the address that Grafana should notify in deploy/.env}
    volumes:
      - ../grafana/provisioning/alerting:/etc/grafana/provisioning/alerting:ro
