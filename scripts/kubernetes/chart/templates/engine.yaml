{{- $engine := .Values.engine }}
{{- if and $engine.enabled $engine.maxmemory }}
{{- $id := list . "engine" }}
{{- $mebibytes := include "nfsplus.mebibytes" $engine.maxmemory | atoi }}
{{- /* For fragmentation, which maxmemory does not count. */}}
{{- $memory := printf "%dMi" (add $mebibytes (div $mebibytes 4) 256) }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-engine
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "nfsplus.labels" $id | nindent 4 }}
spec:
  selector: {{- include "nfsplus.selector" $id | nindent 4 }}
  ports:
    - {name: engine, port: 6379, targetPort: engine}
---
# Not a Deployment, which may run two at once: nodes would then miss each other's changes.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-engine
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "nfsplus.labels" $id | nindent 4 }}
spec:
  replicas: 1
  serviceName: {{ .Release.Name }}-engine
  selector:
    matchLabels: {{- include "nfsplus.selector" $id | nindent 6 }}
  template:
    metadata:
      labels: {{- include "nfsplus.selector" $id | nindent 8 }}
    spec:
      {{- include "nfsplus.podBasics" . | nindent 6 }}
      nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") $engine.nodeSelector | toJson }}
      tolerations: {{ toJson $engine.tolerations }}
      priorityClassName: {{ quote $engine.priorityClassName }}
      securityContext: {runAsNonRoot: true, runAsUser: 999, runAsGroup: 999, fsGroup: 999}
      containers:
        - name: engine
          image: {{ quote $engine.image }}
          # It gets only a digest of the password, which so needs no quoting and shows in no ps.
          command:
            - sh
            - -c
            - |
              password=`tr -d '\r\n' </secret/password | sed 's/^[[:blank:]]*//; s/[[:blank:]]*$//'`
              test -n "$password" || { echo "the Secret's password is empty" >&2; exit 1; }
              digest=`printf %s "$password" | sha256sum | cut -c 1-64`
              exec "$0" "$@" --user default on "#$digest" '~*' '&*' +@all -@admin
          args:
            - {{ $engine.program }}
            - --maxmemory
            - {{ $mebibytes }}mb
            - --maxmemory-policy
            - volatile-lru
            - --save
            - ""
          {{- include "nfsplus.confined" list | nindent 10 }}
          resources:
            requests: {cpu: {{ quote $engine.cpu }}, memory: {{ $memory }}}
            limits: {memory: {{ $memory }}}
          ports:
            - {name: engine, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: engine}
            periodSeconds: 5
          volumeMounts:
            - {name: password, mountPath: /secret, readOnly: true}
      volumes:
        # Never the key, which keeps files from whoever reaches Redis.
        - name: password
          secret:
            secretName: {{ quote .Values.secrets.cluster }}
            defaultMode: 288 # 0440
            items: [{key: password, path: password}]
{{- end }}
