{{/* What the pods have in common. */}}

{{/* Each of these two takes a list of the top context and the component. */}}
{{- define "nfsplus.selector" -}}
app.kubernetes.io/name: nfsplus
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . | quote }}
{{- end }}

{{- define "nfsplus.labels" -}}
{{ include "nfsplus.selector" . }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
{{- end }}

{{- define "nfsplus.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* Takes a size such as 64G. */}}
{{- define "nfsplus.mebibytes" -}}
{{ mul (regexFind "[0-9]+" . | atoi) (get (dict "M" 1 "G" 1024 "T" 1048576) (trunc -1 .)) }}
{{- end }}

{{/* Takes the capabilities to keep. */}}
{{- define "nfsplus.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  seccompProfile: {type: RuntimeDefault}
  capabilities:
    drop: [ALL]
    {{- with . }}
    add: {{ toJson . }}
    {{- end }}
{{- end }}

{{/* An ordinary container's SELinux type may use neither the node's directories nor a socket there. */}}
{{- define "nfsplus.seLinux" -}}
{{- with .Values.seLinuxType }}seLinuxOptions: {type: {{ quote . }}, level: s0}{{ end }}
{{- end }}

{{- define "nfsplus.podBasics" -}}
automountServiceAccountToken: false
enableServiceLinks: false
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{/* On the daemon's nodes. Takes a list of the top context and further labels. */}}
{{- define "nfsplus.placement" -}}
{{- $v := (first .).Values -}}
nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") $v.nodeSelector (last .) | toJson }}
tolerations: {{ toJson $v.tolerations }}
{{- end }}

{{- define "nfsplus.runVolume" -}}
- name: run
  hostPath: {path: {{ quote .Values.hostDirs.run }}, type: DirectoryOrCreate}
{{- end }}

{{/* The conf file as a part of the pod, which so keeps it until the update reaches it. */}}
{{- define "nfsplus.ownConfVolume" -}}
- name: conf
  downwardAPI:
    items:
      - path: nfsplus.conf
        fieldRef: {fieldPath: "metadata.annotations['nfsplus/conf']"}
{{- end }}

{{- define "nfsplus.secretVolumes" -}}
{{- range $name, $secret := .Values.secrets }}
{{- if $secret }}
- name: {{ $name }}
  secret: {secretName: {{ quote $secret }}, defaultMode: 256} # 0400
{{- end }}
{{- end }}
{{- end }}

{{- define "nfsplus.confMounts" -}}
- {name: conf, mountPath: /etc/nfsplus/conf, readOnly: true}
{{- range $name, $secret := .Values.secrets }}
{{- if $secret }}
- {name: {{ $name }}, mountPath: /etc/nfsplus/{{ $name }}, readOnly: true}
{{- end }}
{{- end }}
{{- end }}
