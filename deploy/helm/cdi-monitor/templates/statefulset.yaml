apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "cdi.name" . }}
  labels: {{- include "cdi.labels" . | nindent 4 }}
spec:
  replicas: 1  # a store has one writer
  podManagementPolicy: Parallel  # so that mended settings can replace a pod that never became ready
  serviceName: {{ include "cdi.name" . }}
  selector:
    matchLabels: {{- include "cdi.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "cdi.labels" . | nindent 8 }}
      annotations:
        checksum/settings: {{ sha256sum .Values.settings | quote }}
    spec:
      # A service named cdi-anything would set CDI_ variables, which the daemon reads as settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch  # or each start would open the state to the group
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: monitor
          image: "{{ required "give image.repository" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          env:
            - {name: CDI_CONFIG, value: /etc/cdi-monitor/settings.toml}
            - name: CDI_PUBLIC_URL
              value: {{ .Values.publicUrl | default (printf "http://%s.%s.svc:9464" (include "cdi.name" .) .Release.Namespace) | quote }}
            - name: CDI_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ include "cdi.secret" . | quote }}, key: token}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 9464}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/cdi-monitor}
            - {name: settings, mountPath: /etc/cdi-monitor, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- range .Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: settings
          configMap: {name: {{ include "cdi.name" . }}}
        - {name: tmp, emptyDir: {}}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.storage.size }}}
