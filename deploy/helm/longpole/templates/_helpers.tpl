{{/* Short enough for the suffixes that the chart and a StatefulSet add. */}}
{{- define "longpole.name" -}}
{{ ternary .Release.Name (print .Release.Name "-longpole") (contains "longpole" .Release.Name) | trunc 40 | trimSuffix "-" }}
{{- end }}

{{- define "longpole.secret" -}}
{{ .Values.existingSecret | default (include "longpole.name" .) }}
{{- end }}

{{- define "longpole.labels" -}}
app.kubernetes.io/name: longpole
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the root and a component. */}}
{{- define "longpole.selector" -}}
{{ include "longpole.labels" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes the root and a component. */}}
{{- define "longpole.metadata" -}}
name: {{ include "longpole.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "longpole.selector" . | nindent 2 }}
{{- end }}

{{/* Takes resources. The last quarter of the limit is left to the page cache. */}}
{{- define "longpole.memory" -}}
{{- $limit := .limits.memory }}
{{- $mebibytes := mulf (regexFind "[0-9.]+" $limit) (ternary 1024 1 (hasSuffix "Gi" $limit)) 0.75 | int }}
{{- if lt $mebibytes 256 }}{{ fail (printf "a memory limit of %s is too small; give at least 342Mi" $limit) }}{{ end }}
{{- $mebibytes }}MiB
{{- end }}

{{- define "longpole.natsHost" -}}
{{ include "longpole.name" . }}-nats.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "longpole.natsMonitor" -}}
{{ if .Values.nats.external.url }}{{ .Values.nats.external.monitor }}{{ else }}{{ include "longpole.natsHost" . }}:8222{{ end }}
{{- end }}

{{- define "longpole.scaler" -}}
{{- if ne .Values.autoscaling.mode "auto" }}{{ .Values.autoscaling.mode }}
{{- else if and (.Capabilities.APIVersions.Has "keda.sh/v1alpha1") (include "longpole.natsMonitor" .) }}keda
{{- else }}hpa
{{- end }}
{{- end }}

{{/* What every pod has. Takes the root and a component's values. */}}
{{- define "longpole.pod" -}}
{{- $values := (first .).Values -}}
automountServiceAccountToken: false
{{- /* They would be variables such as LONGPOLE_NATS_PORT, and longpole reads its flags from such. */}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
  fsGroupChangePolicy: OnRootMismatch
  {{- with $values.podSecurityContext }}{{ toYaml . | nindent 2 }}{{ end }}
{{- with $values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- with (last .).placement }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* What every container has. Takes a component's values. */}}
{{- define "longpole.container" -}}
resources: {{ toJson .resources }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "longpole.image" -}}
image: {{ required "set image to one that you have built from deploy/Dockerfile" .Values.image | quote }}
imagePullPolicy: {{ .Values.imagePullPolicy }}
{{- end }}

{{/* Takes a scheme. */}}
{{- define "longpole.probes" -}}
livenessProbe:
  httpGet: {path: /healthz, port: http, scheme: {{ . }}}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: http, scheme: {{ . }}}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}

{{/* Takes a component's storage. */}}
{{- define "longpole.claim" -}}
accessModes: [ReadWriteOnce]
resources: {requests: {storage: {{ .size }}}}
{{- with .className }}
storageClassName: {{ quote . }}
{{- end }}
{{- end }}
