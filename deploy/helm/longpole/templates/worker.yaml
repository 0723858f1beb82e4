{{- $part := list . "worker" }}
{{- $own := .Values.worker -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "longpole.metadata" $part | nindent 2 }}
spec:
  {{- if eq (include "longpole.scaler" .) "none" }}
  replicas: {{ .Values.autoscaling.minReplicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "longpole.selector" $part | nindent 6 }}
  template:
    metadata:
      labels: {{- include "longpole.selector" $part | nindent 8 }}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8081"}
    spec:
      {{- include "longpole.pod" (list . $own) | nindent 6 }}
      serviceAccountName: {{ include "longpole.name" . }}
      containers:
        - name: worker
          {{- include "longpole.image" . | nindent 10 }}
          {{- include "longpole.container" $own | nindent 10 }}
          {{- include "longpole.probes" "HTTP" | nindent 10 }}
          ports: [{name: http, containerPort: 8081}]
          # A worker serves only its health and metrics, for which it asks no token.
          args:
            - worker
            - --listen=0.0.0.0:8081
            - --insecure
            - --workers={{ $own.slots }}
            - --memory={{ include "longpole.memory" $own.resources }}
            {{- include "longpole.siteArgs" . | nindent 12 }}
            {{- range $own.args }}
            - {{ quote . }}
            {{- end }}
          env: {{- include "longpole.siteEnv" . | nindent 12 }}
          volumeMounts: {{- include "longpole.siteMounts" . | nindent 12 }}
      volumes: {{- include "longpole.siteVolumes" . | nindent 8 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "longpole.metadata" $part | nindent 2 }}
spec:
  maxUnavailable: {{ $own.maxUnavailable }}
  selector:
    matchLabels: {{- include "longpole.selector" $part | nindent 6 }}
