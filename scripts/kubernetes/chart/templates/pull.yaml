{{- if .Values.image.nextTag }}
{{- $id := list . "pull" }}
# The kubelet pulls a daemon's image only once the old daemon is gone, while the mounts wait.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}-pull
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "nfsplus.labels" $id | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "nfsplus.selector" $id | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 100%}
  template:
    metadata:
      labels: {{- include "nfsplus.selector" $id | nindent 8 }}
    spec:
      {{- include "nfsplus.podBasics" . | nindent 6 }}
      {{- include "nfsplus.placement" (list . dict) | nindent 6 }}
      terminationGracePeriodSeconds: 1
      securityContext: {runAsUser: 65534, runAsGroup: 65534}
      containers:
        - name: pull
          image: {{ printf "%s:%s" .Values.image.repository .Values.image.nextTag | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [sleep, infinity]
          {{- include "nfsplus.confined" list | nindent 10 }}
          resources: {{ toJson .Values.sidecarResources }}
{{- end }}
