{{- $memcached := .Values.memcached }}
{{- if and $memcached.enabled $memcached.memory }}
{{- $id := list . "memcached" }}
{{- $mebibytes := include "nfsplus.mebibytes" $memcached.memory | atoi }}
{{- /* For the hash table, the connections and the page cache, which --memory does not count. */}}
{{- $memory := printf "%dMi" (add $mebibytes (div $mebibytes 4) 1024) }}
# Its name stands for the addresses of all nodes.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-memcached
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "nfsplus.labels" $id | nindent 4 }}
spec:
  clusterIP: None
  # The daemons find out by themselves which nodes answer, and sooner.
  publishNotReadyAddresses: true
  selector: {{- include "nfsplus.selector" $id | nindent 4 }}
  ports:
    - {name: memcached, port: {{ int $memcached.port }}, targetPort: memcached}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}-memcached
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "nfsplus.labels" $id | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "nfsplus.selector" $id | nindent 6 }}
  # A new pod starts empty, so a rolling update empties the whole tier.
  updateStrategy: {type: {{ $memcached.updateStrategy }}}
  template:
    metadata:
      labels: {{- include "nfsplus.selector" $id | nindent 8 }}
    spec:
      {{- include "nfsplus.podBasics" . | nindent 6 }}
      {{- include "nfsplus.placement" (list . $memcached.nodeSelector) | nindent 6 }}
      priorityClassName: {{ quote $memcached.priorityClassName }}
      # Keys are placed by address, and the node's outlasts the pod.
      hostNetwork: true
      securityContext:
        runAsUser: 0
        runAsGroup: 0
        {{- include "nfsplus.seLinux" . | nindent 8 }}
      containers:
        - name: memcached
          {{- include "nfsplus.image" . | nindent 10 }}
          command: [nfsplus-memcached]
          args:
            - --listen=[$(NODE_ADDRESS)]:{{ int $memcached.port }}
            - --memory={{ $memcached.memory }}
            {{- range $dir, $size := $memcached.dirs }}
            - {{ printf "/node%s:%s" $dir $size | quote }}
            {{- end }}
          env:
            - name: NODE_ADDRESS
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          # Root makes the files in the kubelet's directories, gives them to "memcache", and becomes that user.
          {{- include "nfsplus.confined" (list "CHOWN" "SETUID" "SETGID") | nindent 10 }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: {{ quote $memcached.cpu }}, memory: {{ $memory }}}
            limits: {memory: {{ $memory }}}
          ports:
            - {name: memcached, containerPort: {{ int $memcached.port }}, hostPort: {{ int $memcached.port }}}
          # No probe kills it, which would cost the node's share of the tier.
          readinessProbe:
            tcpSocket: {port: memcached}
            periodSeconds: 5
          volumeMounts:
            {{- range $i, $dir := keys $memcached.dirs | sortAlpha }}
            - {name: disk-{{ $i }}, mountPath: {{ printf "/node%s" $dir | quote }}}
            {{- end }}
      volumes:
        {{- range $i, $dir := keys $memcached.dirs | sortAlpha }}
        - name: disk-{{ $i }}
          hostPath: {path: {{ quote $dir }}, type: DirectoryOrCreate}
        {{- end }}
{{- end }}
