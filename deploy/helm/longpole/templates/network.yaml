{{- if .Values.networkPolicy.enabled }}
{{- $own := .Values.networkPolicy }}
{{- $reachesOut := or .Values.nats.external.url .Values.traces.buckets (hasPrefix "s3://" .Values.scratch.place) }}
{{- range list "coordinator" "worker" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "longpole.metadata" (list $ .) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "longpole.selector" (list $ .) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: http}]
      {{- with $own.clients }}
      from: {{ toJson . }}
      {{- end }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - ports: [{port: 4222}]
      to:
        - podSelector:
            matchLabels: {{- include "longpole.selector" (list $ "nats") | nindent 14 }}
    {{- if $own.egress }}
    {{- toYaml $own.egress | nindent 4 }}
    {{- else if $reachesOut }}
    - {}
    {{- end }}
{{- end }}
{{- if not .Values.nats.external.url }}
{{- $servers := include "longpole.selector" (list . "nats") | fromYaml | toJson }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "longpole.metadata" (list . "nats") | nindent 2 }}
spec:
  podSelector: {matchLabels: {{ $servers }}}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 4222}]
      from:
        - podSelector:
            matchLabels: {{- include "longpole.labels" . | nindent 14 }}
    - ports: [{port: 6222}]
      from: [{podSelector: {matchLabels: {{ $servers }}}}]
    {{- if eq (include "longpole.scaler" .) "keda" }}
    # The monitoring port takes no credentials.
    - ports: [{port: 8222}]
      from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ quote $own.kedaNamespace }}}}}]
    {{- end }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - ports: [{port: 6222}]
      to: [{podSelector: {matchLabels: {{ $servers }}}}]
{{- end }}
{{- end }}
