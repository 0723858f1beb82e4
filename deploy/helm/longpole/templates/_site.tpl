{{/* How the coordinator and the workers alike reach NATS, S3, traces and scratch. */}}

{{- define "longpole.siteArgs" -}}
{{- with .Values.nats.external }}
{{- if .url -}}
- {{ print "--nats=" .url | quote }}
{{- range .files }}
- --nats-{{ . }}=/etc/longpole/nats/{{ . }}
{{- end }}
{{- else -}}
- --nats=nats://{{ include "longpole.natsHost" $ }}:4222
- --nats-user=longpole
{{- end }}
{{- end }}
{{- with .Values.s3.endpoint }}
- {{ print "--s3-endpoint=" . | quote }}
{{- end }}
{{- with .Values.s3.region }}
- {{ print "--s3-region=" . | quote }}
{{- end }}
{{- if .Values.s3.caSecret }}
- --s3-ca=/etc/longpole/s3/ca.crt
{{- end }}
{{- if .Values.s3.instanceRole }}
- --s3-instance-role
{{- end }}
{{- end }}

{{- define "longpole.siteEnv" -}}
- {name: TMPDIR, value: /var/lib/longpole/tmp}
{{- if not .Values.nats.external.url }}
- name: LONGPOLE_NATS_PASSWORD
  valueFrom: {secretKeyRef: {name: {{ include "longpole.secret" . }}, key: nats-password}}
{{- else if .Values.nats.external.secret }}
{{- range list "user" "password" "token" }}
- name: LONGPOLE_NATS_{{ upper . }}
  valueFrom: {secretKeyRef: {name: {{ $.Values.nats.external.secret }}, key: {{ . }}, optional: true}}
{{- end }}
{{- end }}
{{- if .Values.s3.secret }}
{{- range list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" }}
- name: {{ . }}
  valueFrom: {secretKeyRef: {name: {{ $.Values.s3.secret }}, key: {{ . }}}}
{{- end }}
{{- end }}
{{- end }}

{{- define "longpole.siteMounts" -}}
- {name: tmp, mountPath: /var/lib/longpole/tmp}
{{- range $i, $volume := .Values.traces.volumes }}
- {name: traces-{{ $i }}, mountPath: {{ quote $volume.path }}, readOnly: true}
{{- end }}
{{- if .Values.scratch.claim }}
- {name: scratch, mountPath: /var/lib/longpole/scratch}
{{- end }}
{{- if .Values.s3.caSecret }}
- {name: s3, mountPath: /etc/longpole/s3, readOnly: true}
{{- end }}
{{- if .Values.nats.external.files }}
- {name: nats, mountPath: /etc/longpole/nats, readOnly: true}
{{- end }}
{{- end }}

{{/*
Takes the root and one of traces.volumes. A kubelet gives every file of a volume to fsGroup unless the volume's
source is read-only; a read-only mount does not stop it. It never does so to a hostPath, and the other kinds that
stay as they are hold only the pod's own copy. The rest have no readOnly, or lose it on their way to a CSI driver.
*/}}
{{- define "longpole.readOnlySource" -}}
{{- $volume := last . }}
{{- $source := dict }}
{{- range $kind, $fields := $volume.source }}
{{- if has $kind (list "persistentVolumeClaim" "csi" "nfs" "cephfs" "glusterfs" "iscsi" "fc" "flexVolume") }}
{{- $fields = set (deepCopy $fields) "readOnly" true }}
{{- else if not (has $kind (list "hostPath" "image" "configMap" "secret" "projected" "emptyDir")) }}
{{- fail (printf "a volume of kind %s cannot be kept read-only, so fsGroup could change the files in %s; name a persistentVolumeClaim for it" $kind $volume.path) }}
{{- end }}
{{- if and $fields.claimName (eq $fields.claimName (first $).Values.scratch.claim) }}
{{- fail (printf "scratch.claim is writable, so fsGroup could change the files in %s; give scratch a claim of its own" $volume.path) }}
{{- end }}
{{- $source = set $source $kind $fields }}
{{- end }}
{{- toYaml $source }}
{{- end }}

{{- define "longpole.siteVolumes" -}}
- {name: tmp, emptyDir: {}}
{{- range $i, $volume := .Values.traces.volumes }}
- name: traces-{{ $i }}
  {{- include "longpole.readOnlySource" (list $ $volume) | nindent 2 }}
{{- end }}
{{- with .Values.scratch.claim }}
- {name: scratch, persistentVolumeClaim: {claimName: {{ . }}}}
{{- end }}
{{- with .Values.s3.caSecret }}
- {name: s3, secret: {secretName: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}}
{{- end }}
{{- if .Values.nats.external.files }}
- {name: nats, secret: {secretName: {{ required "nats.external.files needs nats.external.secret" .Values.nats.external.secret }}}}
{{- end }}
{{- end }}
