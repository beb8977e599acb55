{{- $v := .Values }}
{{- $reloads := eq $v.update.conf "reload" }}
{{- $locks := include "nfsplus.hasNasLocks" . }}
{{- $id := list . "daemon" }}
{{- if $reloads }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "nfsplus.labels" $id | nindent 4 }}
data:
  nfsplus.conf: | {{- include "nfsplus.conf" . | trim | nindent 4 }}
---
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "nfsplus.labels" $id | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "nfsplus.selector" $id | nindent 6 }}
  minReadySeconds: {{ int $v.update.minReadySeconds }}
  updateStrategy:
    type: RollingUpdate
    # Only one daemon can have a node's port and directories.
    rollingUpdate: {maxSurge: 0, maxUnavailable: {{ toJson $v.update.maxUnavailable }}}
  template:
    metadata:
      labels: {{- include "nfsplus.selector" $id | nindent 8 }}
      annotations:
        kubectl.kubernetes.io/default-container: nfsplusd
        {{- if $reloads }}
        nfsplus/restart-only: {{ include "nfsplus.restartOnly" . | sha256sum | quote }}
        {{- else }}
        nfsplus/conf: | {{- include "nfsplus.conf" . | trim | nindent 10 }}
        {{- end }}
        {{- with $v.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- include "nfsplus.podBasics" . | nindent 6 }}
      {{- include "nfsplus.placement" (list . dict) | nindent 6 }}
      priorityClassName: {{ quote $v.priorityClassName }}
      # The kubelet mounts from the node's own loopback.
      hostNetwork: true
      dnsPolicy: {{ $v.dnsPolicy | default (empty (include "nfsplus.hasCluster" .) | ternary "Default" "ClusterFirstWithHostNet") }}
      # Up to 30 s to save the cache, 5 s for the calls in flight and 10 s for the cache disks.
      terminationGracePeriodSeconds: 75
      securityContext:
        runAsUser: 0
        runAsGroup: 0
        {{- include "nfsplus.seLinux" . | nindent 8 }}
      containers:
        {{- if $locks }}
        # rpcbind takes an entry only over its socket in the node's /run. A mount of that socket
        # alone would keep the pod from starting without it, and go stale when it is made anew.
        # This container passes it on, so that the daemon sees nothing else of /run.
        - name: rpcbind-relay
          {{- include "nfsplus.image" . | nindent 10 }}
          command: [nfsplus-sidecar, relay, "1", /run/relay/rpcbind.sock, /node/run/rpcbind.sock]
          {{- include "nfsplus.confined" list | nindent 10 }}
          resources: {{ toJson $v.sidecarResources }}
          volumeMounts:
            - {name: node-run, mountPath: /node/run, readOnly: true, mountPropagation: HostToContainer}
            - {name: relay, mountPath: /run/relay}
            - {name: run, mountPath: /run/nfsplus, readOnly: true}
        {{- end }}
        - name: nfsplusd
          {{- include "nfsplus.image" . | nindent 10 }}
          command: [nfsplusd, --outlast-mounts]
          # Reserved ports; PR_SET_IO_FLUSHER; mlockall; sharing lockd's place in rpcbind.
          {{- $capabilities := list "NET_BIND_SERVICE" "SYS_RESOURCE" "IPC_LOCK" }}
          {{- if $locks }}{{ $capabilities = append $capabilities "NET_ADMIN" }}{{ end }}
          {{- include "nfsplus.confined" $capabilities | nindent 10 }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson $v.resources }}
          ports:
            - {name: metrics, containerPort: {{ int $v.metrics.port }}, hostPort: {{ int $v.metrics.port }}}
          # The two probes that kill never depend on the NAS.
          startupProbe:
            httpGet: {host: 127.0.0.1, port: metrics, path: /livez}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: metrics, path: /livez}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: metrics, path: {{ ternary "/readyz" "/livez" $v.update.needsNas }}}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 3
          volumeMounts:
            {{- include "nfsplus.confMounts" . | nindent 12 }}
            - {name: run, mountPath: /run/nfsplus}
            - {name: state, mountPath: /var/lib/nfsplus}
            {{- if $locks }}
            - {name: relay, mountPath: /run/relay, readOnly: true}
            {{- end }}
            {{- range $i, $dir := $v.cache.dirs }}
            - {name: cache-{{ $i }}, mountPath: {{ quote $dir }}}
            {{- end }}
        {{- if or $reloads $v.secrets.tls $v.secrets.cluster }}
        - name: reload
          {{- include "nfsplus.image" . | nindent 10 }}
          command: [nfsplus-sidecar, reload, "2", /etc/nfsplus]
          {{- include "nfsplus.confined" list | nindent 10 }}
          resources: {{ toJson $v.sidecarResources }}
          volumeMounts:
            {{- include "nfsplus.confMounts" . | nindent 12 }}
            - {name: run, mountPath: /run/nfsplus, readOnly: true}
        {{- end }}
        {{- if $v.features.enabled }}
        {{- $interval := int $v.features.intervalSeconds }}
        - name: features
          {{- include "nfsplus.image" . | nindent 10 }}
          command: [nfsplus-sidecar, features, "{{ $interval }}", /features.d/nfsplus]
          args: [--min, "{{ int $v.features.minPercent }}", --lifetime, "{{ add $interval 240 }}"]
          {{- include "nfsplus.confined" list | nindent 10 }}
          resources: {{ toJson $v.sidecarResources }}
          volumeMounts:
            - {name: run, mountPath: /run/nfsplus, readOnly: true}
            - {name: features, mountPath: /features.d}
            - {name: tmp, mountPath: /tmp}
        {{- end }}
      volumes:
        {{- if $reloads }}
        - name: conf
          configMap: {name: {{ quote .Release.Name }}}
        {{- else }}
        {{- include "nfsplus.ownConfVolume" . | nindent 8 }}
        {{- end }}
        {{- with include "nfsplus.secretVolumes" . | trim }}{{ nindent 8 . }}{{ end }}
        # The journal and the exports' identities are what the next pod needs to keep the mounts.
        {{- include "nfsplus.runVolume" . | nindent 8 }}
        - name: state
          hostPath: {path: {{ quote $v.hostDirs.state }}, type: DirectoryOrCreate}
        {{- if $locks }}
        - name: node-run
          hostPath: {path: /run, type: Directory}
        - name: relay
          emptyDir: {}
        {{- end }}
        {{- range $i, $dir := $v.cache.dirs }}
        - name: cache-{{ $i }}
          hostPath: {path: {{ quote $dir }}, type: DirectoryOrCreate}
        {{- end }}
        {{- if $v.features.enabled }}
        - name: features
          hostPath: {path: {{ quote $v.features.hostDir }}, type: DirectoryOrCreate}
        - name: tmp
          emptyDir: {}
        {{- end }}
