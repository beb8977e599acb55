{{- $port := int .Values.proxy.port }}
{{- range $name, $volume := .Values.volumes }}
{{- $mode := $volume.readOnly | default false | ternary "ReadOnlyMany" "ReadWriteMany" }}
{{- range $namespace := $volume.namespaces | default (list $.Release.Namespace) }}
{{- $volumeName := printf "%s.%s.%s" $.Release.Name $namespace $name }}
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: {{ $volumeName }}
  labels: {{- include "nfsplus.labels" (list $ "volume") | nindent 4 }}
spec:
  accessModes: [{{ $mode }}]
  capacity: {storage: 1Pi} # required, and means nothing
  persistentVolumeReclaimPolicy: Retain
  storageClassName: ""
  claimRef: {namespace: {{ quote $namespace }}, name: {{ quote $name }}}
  nfs:
    server: 127.0.0.1
    path: {{ quote $volume.path }}
    readOnly: {{ $volume.readOnly | default false }}
  # The node has no drop-in, so these stand for proxy/cli/nfsplus.conf.in.
  mountOptions:
    - nfsvers=3
    - proto=tcp
    - port={{ $port }}
    - mountvers=3
    - mountproto=tcp
    - mountport={{ $port }}
    {{- if not (regexMatch "(^|,)nolock(,|$)" (join "," $volume.mountOptions)) }}
    - {{ empty (include "nfsplus.hasNasLocks" $) | ternary "nolock" "lock" }}
    {{- end }}
    - hard
    {{- if not (regexMatch "(^|,)nconnect=" (join "," $volume.mountOptions)) }}
    - nconnect=4
    {{- end }}
    {{- if $volume.readOnly }}
    - ro
    {{- end }}
    {{- range $volume.mountOptions }}
    - {{ quote . }}
    {{- end }}
  {{- with $.Values.nodeSelector }}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions:
            {{- range $label, $value := . }}
            - {key: {{ quote $label }}, operator: In, values: [{{ quote $value }}]}
            {{- end }}
  {{- end }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ quote $name }}
  namespace: {{ quote $namespace }}
  labels: {{- include "nfsplus.labels" (list $ "volume") | nindent 4 }}
spec:
  accessModes: [{{ $mode }}]
  storageClassName: ""
  volumeName: {{ $volumeName }}
  resources:
    requests: {storage: 1Pi}
{{- end }}
{{- end }}
