{{- $scaler := include "longpole.scaler" . }}
{{- $own := .Values.autoscaling }}
{{- if eq $scaler "keda" -}}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "longpole.metadata" (list . "worker") | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ include "longpole.name" . }}-worker}
  minReplicaCount: {{ $own.minReplicas }}
  maxReplicaCount: {{ $own.maxReplicas }}
  pollingInterval: 5
  # Lag counts running tasks too. Those of small jobs have a consumer of their own.
  triggers:
    {{- range list "workers" "express" }}
    - type: nats-jetstream
      name: {{ . }}
      metadata:
        natsServerMonitoringEndpoint: {{ include "longpole.natsMonitor" $ | required "KEDA needs nats.external.monitor" | quote }}
        account: {{ ternary "$G" $.Values.nats.external.account (empty $.Values.nats.external.url) | quote }}
        stream: LONGPOLE_V1_TASKS
        consumer: {{ . }}
        lagThreshold: {{ quote $.Values.worker.slots }}
    {{- end }}
{{- else if eq $scaler "hpa" -}}
{{- if lt (int $own.minReplicas) 1 }}{{ fail "autoscaling.minReplicas can be 0 only with KEDA" }}{{ end -}}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "longpole.metadata" (list . "worker") | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "longpole.name" . }}-worker}
  minReplicas: {{ $own.minReplicas }}
  maxReplicas: {{ $own.maxReplicas }}
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: {{ $own.cpuPercent }}}}
{{- end }}
