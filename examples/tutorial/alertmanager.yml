# The tutorial's Alertmanager. It sends critical alerts to pager.py at once, and warnings to nobody.
# For production, start from deploy/alertmanager/alertmanager.yml instead.
route:
  receiver: nobody
  group_by: [alertname, model, version]
  group_wait: 1s
  group_interval: 1s
  routes:
    - matchers: ['severity="critical"']
      receiver: pager

receivers:
  - name: nobody
  - name: pager
    webhook_configs:
      - url: http://127.0.0.1:19094/
