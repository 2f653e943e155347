# The monitor with Prometheus, Alertmanager and Grafana. Fill in settings.toml, or add compose.demo.yaml.
name: cdi-monitor

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

services:
  monitor:
    <<: *service
    build: {context: .., dockerfile: deploy/Dockerfile}
    environment:
      CDI_CONFIG: /etc/cdi-monitor/settings.toml
      CDI_PUBLIC_URL: ${CDI_PUBLIC_URL:-http://127.0.0.1:9464}
      CDI_TOKEN: ${CDI_TOKEN:?put 16 or more random characters in deploy/.env; see docs/guide/deploy.md}
    ports: ["127.0.0.1:9464:9464"]
    read_only: true
    tmpfs: ["/tmp:mode=1777"]
    stop_grace_period: 1m
    volumes:
      - ./settings.toml:/etc/cdi-monitor/settings.toml:ro
      - monitor:/var/lib/cdi-monitor

  prometheus:
    <<: *service
    image: prom/prometheus:v3.16.0
    ports: ["127.0.0.1:9090:9090"]
    secrets: [cdi_token]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.34.2
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./alertmanager:/etc/alertmanager:ro
      - alertmanager:/alertmanager

  grafana:
    <<: *service
    image: grafana/grafana:13.3.1
    environment:
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fleet.json
      GF_PLUGINS_PREINSTALL_AUTO_UPDATE: "false"  # or each start would download another Prometheus plugin
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?put a password in deploy/.env; see docs/guide/deploy.md}
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
      - ../grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - grafana:/var/lib/grafana

secrets:
  cdi_token: {environment: CDI_TOKEN}

volumes:
  monitor:
  prometheus:
  alertmanager:
  grafana:
