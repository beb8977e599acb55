{{- $classes := list .Values.priorityClassName }}
{{- if .Values.engine.enabled }}{{ $classes = append $classes .Values.engine.priorityClassName }}{{ end }}
{{- if .Values.memcached.enabled }}{{ $classes = append $classes .Values.memcached.priorityClassName }}{{ end }}
{{- $critical := list }}
{{- range $classes | uniq }}
{{- if hasPrefix "system-" . }}{{ $critical = append $critical . }}{{ end }}
{{- end }}
{{- if and .Values.resourceQuota $critical }}
# GKE admits pods of these classes only to a namespace that has a quota for them. It limits nothing.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ .Release.Name }}-critical-pods
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "nfsplus.labels" (list . "daemon") | nindent 4 }}
spec:
  hard: {pods: 1G}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: {{ toJson $critical }}}
{{- end }}
