{{- range $name, $warmup := .Values.warmups }}
{{- $id := list $ (printf "warm-%s" $name) }}
{{- $user := $warmup.user | default dict }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $.Release.Name }}-warm-{{ $name }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "nfsplus.labels" $id | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "nfsplus.selector" $id | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    # The old pod must release its pin before the new one pins.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 100%}
  template:
    metadata:
      labels: {{- include "nfsplus.selector" $id | nindent 8 }}
    spec:
      {{- include "nfsplus.podBasics" $ | nindent 6 }}
      {{- include "nfsplus.placement" (list $ ($warmup.nodeSelector | default dict)) | nindent 6 }}
      # The daemon asks the NAS with this credential.
      securityContext:
        runAsUser: {{ int $user.uid }}
        runAsGroup: {{ int $user.gid }}
        supplementalGroups: {{ $user.groups | default list | toJson }}
        {{- include "nfsplus.seLinux" $ | nindent 8 }}
      containers:
        - name: warm
          {{- include "nfsplus.image" $ | nindent 10 }}
          command:
            - nfsplus-sidecar
            - warm
            - "{{ int $warmup.repeatSeconds }}"
            - /tmp/warm
            - "{{ if $warmup.pin }}chart:{{ $name }}{{ end }}"
          args:
            {{- if $warmup.cluster }}
            - --cluster
            {{- end }}
            {{- range $warmup.paths }}
            {{- /* The kubelet expands $(NAME), and makes $ of $$. */}}
            - {{ printf "localhost:%s" . | replace "$" "$$" | quote }}
            {{- end }}
          {{- include "nfsplus.confined" list | nindent 10 }}
          resources: {{ toJson $.Values.sidecarResources }}
          readinessProbe:
            exec: {command: [test, -e, /tmp/warm]}
            timeoutSeconds: 5
          volumeMounts:
            - {name: run, mountPath: /run/nfsplus, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        {{- include "nfsplus.runVolume" $ | nindent 8 }}
        - name: tmp
          emptyDir: {}
{{- end }}
