global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

scrape_configs:
  # The rules need this job name, and an `instance` label that outlasts a restart.
  - job_name: cdi-monitor
    authorization:
      credentials_file: /run/secrets/cdi_token
    static_configs:
      - targets: [monitor:9464]
