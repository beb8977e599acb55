# promtool test rules alerts.test.yml
#
# Each case has one series that must raise the alert, though not at once, and some that must not.
rule_files: [alerts.yml]

tests:
  - interval: 1m
    input_series:
      - series: 'up{job="nfsplus",instance="n1"}'
        values: 0x30
      - series: 'up{job="nfsplus",instance="n2"}'
        values: 1x30
      - series: 'up{job="other",instance="n3"}'
        values: 0x30
    alert_rule_test:
      - {eval_time: 1m, alertname: NfsplusUnreachable}
      - eval_time: 20m
        alertname: NfsplusUnreachable
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, job: nfsplus}
            exp_annotations:
              summary: nfsplusd on n1 does not answer
              description: If it is not running, every call to its mounts waits. See systemctl status nfsplus.

  - interval: 1m
    input_series:
      - series: 'nfsplus_workers_alive{instance="n1"}'
        values: 0x30
      - series: 'nfsplus_workers_alive{instance="n2"}'
        values: 1x30
    alert_rule_test:
      - {eval_time: 0m, alertname: NfsplusWorkerStuck}
      - eval_time: 20m
        alertname: NfsplusWorkerStuck
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1}
            exp_annotations:
              summary: A worker of nfsplusd on n1 is stuck
              description: The calls on its connections wait. Restart the daemon; mounts outlive that.

  - interval: 1m
    input_series:
      - series: 'nfsplus_uptime_seconds{instance="n1"}'
        values: 10+60x3 10+60x3 10+60x3 10+60x18
      - series: 'nfsplus_uptime_seconds{instance="n2"}'
        values: 900+60x3 10+60x26
    alert_rule_test:
      - {eval_time: 4m, alertname: NfsplusRestarting}
      - eval_time: 20m
        alertname: NfsplusRestarting
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1}
            exp_annotations:
              summary: nfsplusd on n1 keeps restarting
              description: See journalctl -u nfsplus.

  - interval: 1m
    input_series:
      - series: 'nfsplus_export_health{instance="n1",export="/data",health="down"}'
        values: 1x30
      - series: 'nfsplus_export_health{instance="n2",export="/data",health="down"}'
        values: 0x30
      - series: 'nfsplus_export_health{instance="n2",export="/data",health="ok"}'
        values: 1x30
    alert_rule_test:
      - {eval_time: 0m, alertname: NfsplusExportDown}
      - eval_time: 20m
        alertname: NfsplusExportDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, export: /data, health: down}
            exp_annotations:
              summary: /data has no link up on n1
              description: Its calls wait. nfsplus-status gives the reason for each link.

  - interval: 1m
    input_series:
      - series: 'nfsplus_link_state{instance="n1",server="a",state="rejected"}'
        values: 1x30
      - series: 'nfsplus_link_state{instance="n1",server="b",state="down"}'
        values: 0x30
      - series: 'nfsplus_link_state{instance="n1",server="b",state="drained"}'
        values: 1x30
    alert_rule_test:
      - {eval_time: 4m, alertname: NfsplusLinkDown}
      - eval_time: 20m
        alertname: NfsplusLinkDown
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, server: a, state: rejected}
            exp_annotations:
              summary: a is rejected on n1
              description: nfsplus-status gives the reason. Drain a server that is away on purpose.

  - interval: 1m
    input_series:
      - series: 'nfsplus_link_state{instance="n1",server="a",state="down"}'
        values: 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1
      - series: 'nfsplus_link_state{instance="n1",server="b",state="down"}'
        values: 0x9 1 1 0x18
    alert_rule_test:
      - {eval_time: 4m, alertname: NfsplusLinkFlapping}
      - eval_time: 20m
        alertname: NfsplusLinkFlapping
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, server: a, state: down}
            exp_annotations:
              summary: a comes and goes on n1
              description: Run nfsplus doctor, and check the cable and the switch's port.

  - interval: 1m
    input_series:
      - series: 'nfsplus_export_call_duration_seconds_bucket{instance="n1",export="/data",source="nas",le="1"}'
        values: 0+900x30
      - series: 'nfsplus_export_call_duration_seconds_bucket{instance="n1",export="/data",source="nas",le="2.5"}'
        values: 0+1000x30
      - series: 'nfsplus_export_call_duration_seconds_bucket{instance="n1",export="/data",source="nas",le="+Inf"}'
        values: 0+1000x30
      - series: 'nfsplus_export_call_duration_seconds_bucket{instance="n2",export="/data",source="nas",le="1"}'
        values: 0+995x30
      - series: 'nfsplus_export_call_duration_seconds_bucket{instance="n2",export="/data",source="nas",le="2.5"}'
        values: 0+1000x30
      - series: 'nfsplus_export_call_duration_seconds_bucket{instance="n2",export="/data",source="nas",le="+Inf"}'
        values: 0+1000x30
    alert_rule_test:
      - {eval_time: 9m, alertname: NfsplusCallsSlow}
      - eval_time: 20m
        alertname: NfsplusCallsSlow
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, export: /data, source: nas}
            exp_annotations:
              summary: /data is slow on n1
              description: Over 1% of calls to the NAS take over 1 s. Compare the links, and check the limits.

  - interval: 1m
    input_series:
      - series: 'nfsplus_export_errors_total{instance="n1",export="/data",status="IO"}'
        values: 0+5x30
      - series: 'nfsplus_export_errors_total{instance="n1",export="/data",status="NOENT"}'
        values: 0+500x30
      - series: 'nfsplus_export_errors_total{instance="n1",export="/data",status="NOSPC"}'
        values: 7x30
    alert_rule_test:
      - {eval_time: 9m, alertname: NfsplusCallsFailing}
      - eval_time: 20m
        alertname: NfsplusCallsFailing
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, export: /data, status: IO}
            exp_annotations:
              summary: /data gives IO on n1
              description: JUKEBOX may come from full buffers or a limit. For the others, look at the NAS.

  - interval: 1m
    input_series:
      - series: 'nfsplus_buffers_used_bytes{instance="n1"}'
        values: 66x30
      - series: 'nfsplus_buffers_used_bytes{instance="n2"}'
        values: 50x30
      - series: 'nfsplus_buffers_limit_bytes{instance="n1"}'
        values: 100x30
      - series: 'nfsplus_buffers_limit_bytes{instance="n2"}'
        values: 100x30
    alert_rule_test:
      - {eval_time: 14m, alertname: NfsplusBuffersFull}
      - eval_time: 20m
        alertname: NfsplusBuffersFull
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1}
            exp_annotations:
              summary: Calls wait for buffers on n1
              description: If the links are idle, raise buffers in [proxy]. If not, the NAS is the limit.

  - interval: 1m
    input_series:
      - series: 'nfsplus_export_fences{instance="n1", export="/data"}'
        values: 2x20
      - series: 'nfsplus_export_fences{instance="n2", export="/data"}'
        values: 2x5 0x15
    alert_rule_test:
      - {eval_time: 9m, alertname: NfsplusFenceStanding}
      - eval_time: 11m
        alertname: NfsplusFenceStanding
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, export: /data}
            exp_annotations:
              summary: A node of /data may still carry out old calls of n1
              description: Calls that those could undo wait. See nfsplus-status, and bring the node back.

  - interval: 1m
    input_series:
      - series: 'nfsplus_export_incoherent{instance="n1", export="/data"}'
        values: 1x20
      - series: 'nfsplus_export_incoherent{instance="n2", export="/data"}'
        values: 0x20
    alert_rule_test:
      - {eval_time: 4m, alertname: NfsplusNodesIncoherent}
      - eval_time: 6m
        alertname: NfsplusNodesIncoherent
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, export: /data}
            exp_annotations:
              summary: The nodes of /data have given n1 stale replies
              description: Each file gets only one node's links. See nfsplus-status, and turn off the nodes' caches.

  - interval: 1m
    input_series:
      - series: 'nfsplus_disk_state{instance="n1",dir="/a",state="failed"}'
        values: 1x30
      - series: 'nfsplus_disk_state{instance="n1",dir="/b",state="failed"}'
        values: 0x30
      - series: 'nfsplus_disk_state{instance="n1",dir="/b",state="up"}'
        values: 1x30
    alert_rule_test:
      - {eval_time: 4m, alertname: NfsplusCacheDiskFaulty}
      - eval_time: 20m
        alertname: NfsplusCacheDiskFaulty
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, dir: /a, state: failed}
            exp_annotations:
              summary: /a is failed on n1
              description: More reads go to the NAS. nfsplus-status gives the reason.

  - interval: 1m
    input_series:
      - series: 'process_open_fds{instance="n1"}'
        values: 950x30
      - series: 'process_max_fds{instance="n1"}'
        values: 1000x30
      - series: 'nfsplus_uptime_seconds{instance="n1"}'
        values: 0+60x30
      - series: 'process_open_fds{instance="other"}'
        values: 950x30
      - series: 'process_max_fds{instance="other"}'
        values: 1000x30
    alert_rule_test:
      - {eval_time: 4m, alertname: NfsplusFilesRunningOut}
      - eval_time: 20m
        alertname: NfsplusFilesRunningOut
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1}
            exp_annotations:
              summary: nfsplusd on n1 is short of file descriptors
              description: Raise LimitNOFILE in its unit.

  - interval: 1m
    input_series:
      - series: 'nfsplus_locks_lost_total{instance="n1"}'
        values: 0x10 1x10
    alert_rule_test:
      - {eval_time: 9m, alertname: NfsplusLockLost}
      - eval_time: 15m
        alertname: NfsplusLockLost
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1}
            exp_annotations:
              summary: The NAS has lost a lock of n1
              description: Two programs may have had it at once. The log names the file.

  - interval: 1m
    input_series:
      - series: 'nfsplus_cluster_state{instance="n1", state="up"}'
        values: 1x10 0 1 0 1 0 1 0 1 0 1 0
      - series: 'nfsplus_cluster_state{instance="n2", state="up"}'
        values: 1x20
      - series: 'nfsplus_cluster_node_full{instance="n1", server="v1:6379"}'
        values: 1x20
      - series: 'nfsplus_cluster_node_full{instance="n2", server="v1:6379"}'
        values: 1x20
    alert_rule_test:
      - {eval_time: 12m, alertname: NfsplusEngineAway}
      - {eval_time: 12m, alertname: NfsplusEngineFull}
      - eval_time: 20m
        alertname: NfsplusEngineAway
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, state: up}
            exp_annotations:
              summary: n1 cannot use every node of the shared tier
              description: More reads go to the NAS, and changes show late. nfsplus-status gives the reason.
      - eval_time: 20m
        alertname: NfsplusEngineFull
        exp_alerts:
          - exp_labels: {severity: warning, server: "v1:6379"}
            exp_annotations:
              summary: The shared tier is full at v1:6379
              description: Give that node more room, or add nodes.

  - interval: 1m
    input_series:
      - series: 'nfsplus_invalidation_state{instance="n1", cluster_name="data", state="out_of_touch"}'
        values: 0 1 0 1x5
      - series: 'nfsplus_invalidation_owes_recheck{instance="n2", cluster_name="data"}'
        values: 0 1 0 1x5
    alert_rule_test:
      - {eval_time: 4m, alertname: NfsplusChangesShowLate}
      - eval_time: 6m
        alertname: NfsplusChangesShowLate
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, cluster_name: data}
            exp_annotations:
              summary: n1 is cut off from the invalidations of data
              description: Changes show by their ttl alone. nfsplus-status gives the reason.
          - exp_labels: {severity: warning, instance: n2, cluster_name: data}
            exp_annotations:
              summary: n2 is cut off from the invalidations of data
              description: Changes show by their ttl alone. nfsplus-status gives the reason.
