image:
  repository: ""  # where you pushed the image built from deploy/Dockerfile
  tag: ""  # the chart's appVersion if empty
  pullSecrets: []

# The text of the settings file: --set-file settings=settings.toml. It must give a horizon.
settings: ""

# The address at which people reach the daemon, for links in notifications. The service's if empty.
publicUrl: ""

# A Secret whose key `token` holds 16 or more characters. If empty, the chart makes one, and keeps it across
# upgrades. Name one with tools that only render the chart, such as Argo CD: they would get a new token each time.
existingSecret: ""

# For what must not be in `settings`, such as CDI_KAFKA__PASSWORD, and for certificates and reference tables.
env: []
volumes: []
volumeMounts: []

storage:
  size: 10Gi
  className: ""

resources:
  requests: {cpu: 250m, memory: 1Gi}
  limits: {memory: 2Gi}

nodeSelector: {}
tolerations: []

# These need the Prometheus Operator, and the labels that its Prometheus selects by.
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false  # in one release only, since the rules cover every daemon
  labels: {}
