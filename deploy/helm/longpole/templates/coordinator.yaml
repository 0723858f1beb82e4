{{- $name := include "longpole.name" . }}
{{- $part := list . "coordinator" }}
{{- $own := .Values.coordinator }}
{{- $scheme := ternary "HTTP" "HTTPS" (empty .Values.tlsSecret) -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "longpole.selector" $part | nindent 4 }}
  annotations: {{ toJson $own.service.annotations }}
spec:
  type: {{ $own.service.type }}
  selector: {{- include "longpole.selector" $part | nindent 4 }}
  ports:
    - {name: {{ lower $scheme }}, port: 8080, targetPort: http}
---
# Only one process can open the store, and a StatefulSet stops the old pod before it starts the new.
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "longpole.metadata" $part | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ $name }}
  selector:
    matchLabels: {{- include "longpole.selector" $part | nindent 6 }}
  volumeClaimTemplates:
    - metadata: {name: store}
      spec: {{- include "longpole.claim" $own.storage | nindent 8 }}
  template:
    metadata:
      labels: {{- include "longpole.selector" $part | nindent 8 }}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080", prometheus.io/scheme: {{ lower $scheme }}}
    spec:
      {{- include "longpole.pod" (list . $own) | nindent 6 }}
      serviceAccountName: {{ $name }}
      {{- with $own.restoreFrom }}
      initContainers:
        - name: restore
          {{- include "longpole.image" $ | nindent 10 }}
          {{- include "longpole.container" $own | nindent 10 }}
          args: [restore, {{ quote . }}]
          volumeMounts:
            - {name: store, mountPath: /var/lib/longpole/store}
            {{- include "longpole.siteMounts" $ | nindent 12 }}
      {{- end }}
      containers:
        - name: coordinator
          {{- include "longpole.image" . | nindent 10 }}
          {{- include "longpole.container" $own | nindent 10 }}
          {{- include "longpole.probes" $scheme | nindent 10 }}
          ports: [{name: http, containerPort: 8080}]
          args:
            - coordinator
            - --listen=0.0.0.0:8080
            - --memory={{ include "longpole.memory" $own.resources }}
            - --replicas={{ .Values.nats.replicas }}
            - {{ print "--scratch=" (ternary .Values.scratch.place "/var/lib/longpole/scratch" (empty .Values.scratch.claim)) | quote }}
            {{- include "longpole.siteArgs" . | nindent 12 }}
            {{- range .Values.traces.volumes }}
            - {{ print "--trace-root=" .path | quote }}
            {{- end }}
            {{- range .Values.traces.buckets }}
            - {{ print "--trace-root=" . | quote }}
            {{- end }}
            {{- if .Values.usersSecret }}
            - --tokens=/etc/longpole/users/tokens
            {{- end }}
            {{- if .Values.tlsSecret }}
            - --tls-cert=/etc/longpole/tls/tls.crt
            - --tls-key=/etc/longpole/tls/tls.key
            {{- end }}
            {{- range $own.args }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: LONGPOLE_TOKEN
              valueFrom: {secretKeyRef: {name: {{ include "longpole.secret" . }}, key: admin-token}}
            {{- include "longpole.siteEnv" . | nindent 12 }}
          volumeMounts:
            - {name: store, mountPath: /var/lib/longpole/store}
            {{- include "longpole.siteMounts" . | nindent 12 }}
            {{- if .Values.usersSecret }}
            - {name: users, mountPath: /etc/longpole/users, readOnly: true}
            {{- end }}
            {{- if .Values.tlsSecret }}
            - {name: tls, mountPath: /etc/longpole/tls, readOnly: true}
            {{- end }}
      volumes:
        {{- include "longpole.siteVolumes" . | nindent 8 }}
        {{- with .Values.usersSecret }}
        - {name: users, secret: {secretName: {{ . }}}}
        {{- end }}
        {{- with .Values.tlsSecret }}
        - {name: tls, secret: {secretName: {{ . }}}}
        {{- end }}
