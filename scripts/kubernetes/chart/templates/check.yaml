{{- if .Values.update.check }}
# A node's mounts hang while its daemon cannot start. So the new image tries the new conf file and
# the Secrets first, and a refusal ends the install or upgrade.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-check
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "nfsplus.labels" (list . "check") | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 240
  template:
    metadata:
      labels: {{- include "nfsplus.selector" (list . "check") | nindent 8 }}
      annotations:
        nfsplus/conf: | {{- include "nfsplus.conf" . | trim | nindent 10 }}
    spec:
      {{- include "nfsplus.podBasics" . | nindent 6 }}
      # With the daemon's tolerations, it could be sent to a node that is down.
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: {{ toJson .Values.update.checkTolerations }}
      restartPolicy: Never
      securityContext: {runAsUser: 0, runAsGroup: 0}
      containers:
        - name: check
          {{- include "nfsplus.image" . | nindent 10 }}
          command: [nfsplusd, --check]
          {{- include "nfsplus.confined" list | nindent 10 }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.sidecarResources }}
          volumeMounts: {{- include "nfsplus.confMounts" . | nindent 12 }}
      volumes:
        {{- include "nfsplus.ownConfVolume" . | nindent 8 }}
        {{- with include "nfsplus.secretVolumes" . | trim }}{{ nindent 8 . }}{{ end }}
{{- end }}
