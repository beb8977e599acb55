# Alert rules for Prometheus. The first takes the scrape job to be named nfsplus.
groups:
  - name: nfsplus
    rules:
      - alert: NfsplusUnreachable
        expr: up{job="nfsplus"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "nfsplusd on {{ $labels.instance }} does not answer"
          description: If it is not running, every call to its mounts waits. See systemctl status nfsplus.

      - alert: NfsplusWorkerStuck
        expr: nfsplus_workers_alive == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A worker of nfsplusd on {{ $labels.instance }} is stuck"
          description: The calls on its connections wait. Restart the daemon; mounts outlive that.

      - alert: NfsplusRestarting
        expr: resets(nfsplus_uptime_seconds[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "nfsplusd on {{ $labels.instance }} keeps restarting"
          description: See journalctl -u nfsplus.

      - alert: NfsplusExportDown
        expr: nfsplus_export_health{health="down"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.export }} has no link up on {{ $labels.instance }}"
          description: Its calls wait. nfsplus-status gives the reason for each link.

      - alert: NfsplusLinkDown
        expr: nfsplus_link_state{state=~"down|rejected"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.server }} is {{ $labels.state }} on {{ $labels.instance }}"
          description: nfsplus-status gives the reason. Drain a server that is away on purpose.

      - alert: NfsplusLinkFlapping
        expr: changes(nfsplus_link_state{state="down"}[15m]) >= 6
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.server }} comes and goes on {{ $labels.instance }}"
          description: Run nfsplus doctor, and check the cable and the switch's port.

      - alert: NfsplusCallsSlow
        expr: >-
          histogram_quantile(0.99,
          rate(nfsplus_export_call_duration_seconds_bucket{source="nas"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.export }} is slow on {{ $labels.instance }}"
          description: Over 1% of calls to the NAS take over 1 s. Compare the links, and check the limits.

      - alert: NfsplusCallsFailing
        expr: rate(nfsplus_export_errors_total{status=~"IO|SERVERFAULT|NOSPC|JUKEBOX"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.export }} gives {{ $labels.status }} on {{ $labels.instance }}"
          description: JUKEBOX may come from full buffers or a limit. For the others, look at the NAS.

      - alert: NfsplusBuffersFull
        # One export's calls on one worker get two thirds at most.
        expr: nfsplus_buffers_used_bytes / nfsplus_buffers_limit_bytes > 0.6
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Calls wait for buffers on {{ $labels.instance }}"
          description: If the links are idle, raise buffers in [proxy]. If not, the NAS is the limit.

      - alert: NfsplusFenceStanding
        expr: nfsplus_export_fences > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A node of {{ $labels.export }} may still carry out old calls of {{ $labels.instance }}"
          description: Calls that those could undo wait. See nfsplus-status, and bring the node back.

      - alert: NfsplusNodesIncoherent
        expr: nfsplus_export_incoherent == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The nodes of {{ $labels.export }} have given {{ $labels.instance }} stale replies"
          description: Each file gets only one node's links. See nfsplus-status, and turn off the nodes' caches.

      - alert: NfsplusCacheDiskFaulty
        expr: nfsplus_disk_state{state=~"read-only|stalled|failed"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.dir }} is {{ $labels.state }} on {{ $labels.instance }}"
          description: More reads go to the NAS. nfsplus-status gives the reason.

      - alert: NfsplusEngineAway
        # A slow node comes and goes.
        expr: avg_over_time(nfsplus_cluster_state{state="up"}[10m]) < 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use every node of the shared tier"
          description: More reads go to the NAS, and changes show late. nfsplus-status gives the reason.

      - alert: NfsplusEngineFull
        expr: max by (job, server) (nfsplus_cluster_node_full) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The shared tier is full at {{ $labels.server }}"
          description: Give that node more room, or add nodes.

      - alert: NfsplusChangesShowLate
        expr: >-
          max without (state) (nfsplus_invalidation_state{state="out_of_touch"}) == 1
          or nfsplus_invalidation_owes_recheck == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is cut off from the invalidations of {{ $labels.cluster_name }}"
          description: Changes show by their ttl alone. nfsplus-status gives the reason.

      - alert: NfsplusFilesRunningOut
        expr: >-
          process_open_fds / process_max_fds > 0.9
          and on (job, instance) nfsplus_uptime_seconds
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "nfsplusd on {{ $labels.instance }} is short of file descriptors"
          description: Raise LimitNOFILE in its unit.

      - alert: NfsplusLockLost
        expr: increase(nfsplus_locks_lost_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "The NAS has lost a lock of {{ $labels.instance }}"
          description: Two programs may have had it at once. The log names the file.
