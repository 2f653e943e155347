apiVersion: 1
providers:
  - name: cdi-monitor
    folder: cdi-monitor
    type: file
    options:
      path: /etc/grafana/dashboards
