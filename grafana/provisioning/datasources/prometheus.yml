apiVersion: 1
datasources:
  - name: Prometheus
    uid: cdi-prometheus  # the alert rules name it
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    jsonData:
      timeInterval: 30s  # the scrape interval
