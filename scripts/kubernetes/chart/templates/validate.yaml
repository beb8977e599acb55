{{- /* What values.schema.json cannot say, or not clearly. The rest is for nfsplusd --check. */}}
{{- $v := .Values }}
{{- $errors := list }}
{{- $hasCluster := include "nfsplus.hasCluster" . }}

{{- if not $v.image.repository }}
{{- $errors = append $errors "image.repository is required: build scripts/kubernetes/Dockerfile, and push it where the nodes can pull it" }}
{{- end }}
{{- if not $v.exports }}
{{- $errors = append $errors "exports needs an entry, such as /data: {servers: 192.0.2.11-14}" }}
{{- end }}
{{- if or (gt (len .Release.Name) 40) (not (regexMatch "^[a-z][-a-z0-9]*$" .Release.Name)) }}
{{- $errors = append $errors "the release's name must begin with a letter, and have no dot and at most 40 characters" }}
{{- end }}

{{- if not (has (toString ($v.proxy.locks | default "nas")) (list "nas" "local")) }}
{{- $errors = append $errors "proxy.locks must be nas or local" }}
{{- end }}
{{- range $key, $cause := dict "control" "set hostDirs.run" "state_dir" "set hostDirs.state" "metrics" "set metrics.address and metrics.port" "rpcbind" "it follows proxy.locks" }}
{{- if hasKey $v.proxy $key }}
{{- $errors = append $errors (printf "proxy.%s is the chart's own; %s" $key $cause) }}
{{- end }}
{{- end }}
{{- if eq (int $v.proxy.port) (int $v.metrics.port) }}
{{- $errors = append $errors "proxy.port and metrics.port must differ" }}
{{- end }}
{{- if and $v.metrics.podMonitor.enabled (eq $v.metrics.address "127.0.0.1") }}
{{- $errors = append $errors "metrics.podMonitor cannot reach a metrics.address of 127.0.0.1" }}
{{- end }}
{{- range $v.cache.dirs }}
{{- if regexMatch "^(/|/var|/var/lib|/run|/(bin|dev|etc|lib|lib64|proc|sbin|sys|usr|run/nfsplus|run/relay|var/lib/nfsplus)(/.*)?)$" (clean .) }}
{{- $errors = append $errors (printf "cache.dirs: %q would hide a directory that the container needs" .) }}
{{- end }}
{{- end }}

{{- range $title, $settings := include "nfsplus.sections" . | fromYaml }}
{{- range $key, $file := pick ($settings | default dict) "tls_ca" "tls_cert" "tls_key" "key_file" "password_file" }}
{{- if hasPrefix "/" (toString $file) }}
{{- if not (has (dir $file) (list "/etc/nfsplus/tls" "/etc/nfsplus/cluster")) }}
{{- $errors = append $errors (printf "%s of [%s]: the pod has no %s; files come from secrets.tls in /etc/nfsplus/tls, and from secrets.cluster in /etc/nfsplus/cluster" $key $title $file) }}
{{- else if not (get $v.secrets (base (dir $file))) }}
{{- $errors = append $errors (printf "%s of [%s] needs secrets.%s, the name of a Secret that has %q" $key $title (base (dir $file)) (base $file)) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- $shared := false }}
{{- range $name, $export := $v.exports }}
{{- if $export.cluster_name }}
{{- $shared = true }}
{{- if not $hasCluster }}
{{- $errors = append $errors (printf "the cluster_name of %s needs memcached.enabled, engine.enabled, cluster.memcached or cluster.servers" $name) }}
{{- end }}
{{- end }}
{{- end }}
{{- if and $hasCluster (not $shared) }}
{{- $errors = append $errors "no export has a cluster_name, so nothing would use memcached or Redis" }}
{{- end }}
{{- if $v.engine.enabled }}
{{- if not $v.engine.maxmemory }}
{{- $errors = append $errors "engine.maxmemory is required, such as 64G" }}
{{- end }}
{{- range $key, $_ := $v.cluster }}
{{- if regexMatch "^(servers|user|password_file|tls.*)$" $key }}
{{- $errors = append $errors (printf "cluster.%s is for a Redis of your own, and does not go with engine.enabled" $key) }}
{{- end }}
{{- end }}
{{- else if and $v.cluster (not (or $v.cluster.servers $v.cluster.memcached $v.memcached.enabled)) }}
{{- $errors = append $errors "cluster needs memcached.enabled, engine.enabled, cluster.memcached or cluster.servers" }}
{{- end }}

{{- if $v.memcached.enabled }}
{{- if not $v.memcached.dirs }}
{{- $errors = append $errors "memcached.dirs needs an entry, such as /nvme0/tier: 3T" }}
{{- end }}
{{- range $dir, $size := $v.memcached.dirs }}
{{- if lt (include "nfsplus.mebibytes" $size | atoi) 64 }}
{{- $errors = append $errors (printf "memcached.dirs: %s needs at least 64M" $dir) }}
{{- end }}
{{- range concat ($v.cache.dirs | default list) (values $v.hostDirs) }}
{{- $pair := list (printf "%s/" (clean $dir)) (printf "%s/" (clean .)) | sortAlpha }}
{{- if hasPrefix (first $pair) (last $pair) }}
{{- $errors = append $errors (printf "memcached.dirs: %s overlaps the daemon's %s; give memcached a directory of its own" $dir .) }}
{{- end }}
{{- end }}
{{- end }}
{{- if not $v.memcached.memory }}
{{- $errors = append $errors "memcached.memory is required, such as 4G for each 1T of memcached.dirs" }}
{{- else if lt (include "nfsplus.mebibytes" $v.memcached.memory | atoi) 16 }}
{{- $errors = append $errors "memcached.memory must be at least 16M" }}
{{- end }}
{{- if has (int $v.memcached.port) (list (int $v.proxy.port) (int $v.metrics.port)) }}
{{- $errors = append $errors "memcached.port must differ from proxy.port and metrics.port" }}
{{- end }}
{{- if hasKey $v.cluster "memcached" }}
{{- $errors = append $errors "cluster.memcached is for nodes of your own, and does not go with memcached.enabled" }}
{{- end }}
{{- if eq $v.dnsPolicy "Default" }}
{{- $errors = append $errors "memcached.enabled does not go with dnsPolicy: Default, as only the cluster's DNS knows its nodes" }}
{{- end }}
{{- range $label, $value := $v.memcached.nodeSelector }}
{{- if and (hasKey $v.nodeSelector $label) (ne $value (get $v.nodeSelector $label)) }}
{{- $errors = append $errors (printf "memcached.nodeSelector: no node with %s=%s runs the daemon" $label $value) }}
{{- end }}
{{- end }}
{{- end }}

{{- $paths := list }}
{{- range $name, $volume := $v.volumes }}
{{- $paths = append $paths (list (printf "volumes.%s" $name) $volume.path false) }}
{{- range $volume.mountOptions }}
{{- if hasPrefix "soft" . }}
{{- $errors = append $errors (printf "volumes.%s: with %s, an update of the daemon would give programs errors" $name .) }}
{{- else if regexMatch "^((nfs|mount)?vers|(mount)?(port|proto|addr)|mounthost|lock|local_lock|udp|rdma|noresvport|v[0-9.]+)(=|$)" . }}
{{- $errors = append $errors (printf "volumes.%s: %s clashes with the options that lead to the daemon" $name .) }}
{{- end }}
{{- end }}
{{- end }}
{{- range $name, $warmup := $v.warmups }}
{{- range $warmup.paths }}
{{- $paths = append $paths (list (printf "warmups.%s" $name) . $warmup.cluster) }}
{{- end }}
{{- if gt (len $name) 50 }}
{{- $errors = append $errors (printf "warmups.%s: the name has more than 50 characters" $name) }}
{{- end }}
{{- if and $warmup.cluster $warmup.pin }}
{{- $errors = append $errors (printf "warmups.%s: cluster does not go with pin, as the shared tier has no pins" $name) }}
{{- end }}
{{- if and $warmup.cluster (dig "user" "uid" 0 $warmup) }}
{{- $errors = append $errors (printf "warmups.%s: cluster does not go with user, as only root may use it" $name) }}
{{- end }}
{{- range $label, $value := $warmup.nodeSelector }}
{{- if and (hasKey $v.nodeSelector $label) (ne $value (get $v.nodeSelector $label)) }}
{{- $errors = append $errors (printf "warmups.%s: no node with %s=%s runs the daemon" $name $label $value) }}
{{- end }}
{{- end }}
{{- end }}
{{- range $paths }}
{{- $subject := index . 0 }}
{{- $path := index . 1 }}
{{- $found := "" }}
{{- /* In the order of their names, so the last match is the longest. */}}
{{- range $name, $_ := $v.exports }}
{{- if hasPrefix (printf "%s/" (trimSuffix "/" $name)) (printf "%s/" (clean $path)) }}{{ $found = $name }}{{ end }}
{{- end }}
{{- if not $found }}
{{- $errors = append $errors (printf "%s: %s lies in none of the exports" $subject $path) }}
{{- else if and (index . 2) (not (get $v.exports $found).cluster_name) }}
{{- $errors = append $errors (printf "%s: cluster needs a cluster_name in the export %s" $subject $found) }}
{{- end }}
{{- end }}

{{- with $errors }}{{ fail (printf "\n- %s" (join "\n- " .)) }}{{ end }}
