{{- define "longpole.natsConfig" -}}
server_name: $POD_NAME
host: $POD_NAME
http_port: 8222
jetstream {
  store_dir: /data
  sync_interval: {{ quote .Values.nats.syncInterval }}
}
authorization {
  user: longpole
  password: $QUOTED_PASSWORD
}
{{- if gt (int .Values.nats.replicas) 1 }}
cluster {
  name: longpole
  host: $POD_NAME
  port: 6222
  routes: $ROUTES
  # Clients and KEDA find the servers through the Service.
  no_advertise: true
  authorization {
    user: route
    password: $QUOTED_PASSWORD
  }
}
{{- end }}
{{- end }}

{{- if not .Values.nats.external.url }}
{{- $name := print (include "longpole.name" .) "-nats" }}
{{- $part := list . "nats" }}
{{- $own := .Values.nats }}
{{- $routes := list }}
{{- range until (int $own.replicas) }}
{{- $routes = append $routes (printf "nats://route:$(PASSWORD)@%s-%d.%s:6222" $name . (include "longpole.natsHost" $)) }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "longpole.metadata" $part | nindent 2 }}
data:
  nats.conf: | {{- include "longpole.natsConfig" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "longpole.metadata" $part | nindent 2 }}
spec:
  clusterIP: None
  # No server is ready until they have found each other.
  publishNotReadyAddresses: true
  selector: {{- include "longpole.selector" $part | nindent 4 }}
  ports:
    - {name: client, port: 4222, appProtocol: tcp}
    - {name: cluster, port: 6222, appProtocol: tcp}
    - {name: monitor, port: 8222, appProtocol: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "longpole.metadata" $part | nindent 2 }}
spec:
  replicas: {{ $own.replicas }}
  serviceName: {{ $name }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "longpole.selector" $part | nindent 6 }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {{- include "longpole.claim" $own.storage | nindent 8 }}
  template:
    metadata:
      labels: {{- include "longpole.selector" $part | nindent 8 }}
      annotations: {checksum/config: {{ include "longpole.natsConfig" . | sha256sum | quote }}}
    spec:
      {{- include "longpole.pod" (list . $own) | nindent 6 }}
      {{- if not $own.placement.topologySpreadConstraints }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "longpole.selector" $part | nindent 14 }}
      {{- end }}
      containers:
        - name: nats
          image: {{ quote $own.image }}
          {{- include "longpole.container" $own | nindent 10 }}
          command: [nats-server, --config, /etc/nats/nats.conf]
          # NATS parses a variable as it does its file, so text needs quotes.
          env:
            - name: NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: PASSWORD
              valueFrom: {secretKeyRef: {name: {{ include "longpole.secret" . }}, key: nats-password}}
            - {name: POD_NAME, value: '"$(NAME)"'}
            - {name: QUOTED_PASSWORD, value: '"$(PASSWORD)"'}
            - {name: ROUTES, value: {{ toJson $routes | quote }}}
            - {name: GOMEMLIMIT, value: {{ include "longpole.memory" $own.resources }}}
          ports:
            - {name: client, containerPort: 4222}
            - {name: cluster, containerPort: 6222}
            - {name: monitor, containerPort: 8222}
          startupProbe:
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 180
          livenessProbe:
            httpGet: {path: "/healthz?js-enabled-only=true", port: monitor}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: "/healthz?js-server-only=true", port: monitor}
            timeoutSeconds: 5
          volumeMounts:
            - {name: config, mountPath: /etc/nats, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
{{- if gt (int $own.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "longpole.metadata" $part | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "longpole.selector" $part | nindent 6 }}
{{- end }}
{{- end }}
