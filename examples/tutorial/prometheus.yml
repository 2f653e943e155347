# The tutorial's Prometheus. It loads the shipped rules, and scrapes often so that you need not wait.
global:
  scrape_interval: 1s
  evaluation_interval: 1s

rule_files:
  - ../../deploy/prometheus/rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:19093"]

scrape_configs:
  - job_name: cdi-monitor  # the rules need this name
    static_configs:
      - targets: ["127.0.0.1:9464"]
