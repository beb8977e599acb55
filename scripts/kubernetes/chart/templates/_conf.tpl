{{/* nfsplus.conf, from the values. */}}

{{/* toJson keeps a large number from becoming 1e+06. */}}
{{- define "nfsplus.scalar" -}}
{{- if kindIs "bool" . }}{{ ternary "yes" "no" . }}
{{- else if not (kindIs "string" .) }}{{ toJson . }}
{{- else if regexMatch "(^| )[#;]" . }}"{{ . }}"
{{- else }}{{ . }}
{{- end }}
{{- end }}

{{/* Takes a list of the title and the settings. */}}
{{- define "nfsplus.section" }}
[{{ first . }}]
{{- range $key, $value := last . }}
{{- if not (kindIs "slice" $value) }}
{{ $key }} = {{ include "nfsplus.scalar" $value }}
{{- else if $value }}
{{ $key }} =
{{- range $i, $item := $value }}{{ if $i }},{{ end }}
{{- if eq $key "dirs" }} "{{ $item }}"{{ else }} {{ include "nfsplus.scalar" $item }}{{ end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- define "nfsplus.hasCluster" -}}
{{ if or .Values.memcached.enabled .Values.engine.enabled .Values.cluster }}yes{{ end }}
{{- end }}

{{- define "nfsplus.hasNasLocks" -}}
{{ if ne (toString .Values.proxy.locks) "local" }}yes{{ end }}
{{- end }}

{{/* As YAML, by their titles. */}}
{{- define "nfsplus.sections" -}}
{{- $v := .Values }}
{{- $address := eq $v.metrics.address "::" | ternary "[::]" $v.metrics.address }}
{{- $own := dict "metrics" (printf "%s:%d" $address (int $v.metrics.port)) }}
{{- if not (include "nfsplus.hasNasLocks" .) }}{{ $_ := set $own "rpcbind" "no" }}{{ end }}
{{- $sections := dict "proxy" (merge $own $v.proxy) "cache" $v.cache }}
{{- range $kind, $named := dict "export" $v.exports "rule" $v.rules "limit" $v.limits }}
{{- range $name, $settings := $named }}
{{- $_ := set $sections (printf "%s %s" $kind $name) $settings }}
{{- end }}
{{- end }}
{{- if include "nfsplus.hasCluster" . }}
{{- $cluster := dict "key_file" "/etc/nfsplus/cluster/key" }}
{{- if $v.memcached.enabled }}
{{- $_ := set $cluster "memcached" (printf "%s-memcached.%s.svc:%d" .Release.Name .Release.Namespace (int $v.memcached.port)) }}
{{- end }}
{{- if $v.engine.enabled }}
{{- $_ := set $cluster "servers" (printf "%s-engine.%s.svc:6379" .Release.Name .Release.Namespace) }}
{{- $_ := set $cluster "password_file" "/etc/nfsplus/cluster/password" }}
{{- end }}
{{- $_ := set $sections "cluster" (mergeOverwrite $cluster $v.cluster) }}
{{- end }}
{{- toYaml $sections }}
{{- end }}

{{- define "nfsplus.conf" -}}
# Made by the nfsplus chart.
{{- range $title, $settings := include "nfsplus.sections" . | fromYaml }}
{{- if $settings }}
{{ include "nfsplus.section" (list $title $settings) }}
{{- end }}
{{- end }}
{{ end }}

{{/* What a reload does not apply: see proxy/config/reload_plan.c. */}}
{{- define "nfsplus.restartOnly" -}}
{{- range $title, $settings := include "nfsplus.sections" . | fromYaml }}
{{- $fixed := dict }}
{{- if hasPrefix "export " $title }}
{{- $fixed = pick $settings "port" "mount_port" "connections" "cache" "cluster_name" }}
{{- else if hasPrefix "rule " $title }}
{{- $fixed = pick $settings "cache" }}
{{- else if eq $title "proxy" }}
{{- $fixed = pick $settings "port" "unprivileged_clients" "locks" "lock_port" "threads" }}
{{- else if eq $title "cluster" }}
{{- $fixed = pick $settings "servers" "tls" "tls_ca" "tls_name" "tls_cert" }}
{{- if $settings.memcached }}{{ $_ := set $fixed "memcached" true }}{{ end }}
{{- end }}
{{- if $fixed }}{{ $title }}{{ toJson $fixed }}{{ end }}
{{- end }}
{{- end }}
