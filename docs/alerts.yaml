# Example rules for a Prometheus that scrapes one cluster's controller. See monitoring.md.
groups:
  - name: sluice
    rules:
      - alert: SluiceNoLeader
        expr: absent(sluice_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Sluice controller leads, so nothing is deployed, repaired or rolled back.
      - alert: SluiceGitUnreachable
        expr: sluice_git_age_seconds{operation="poll"} > 10 * 60
        labels: {severity: warning}
        annotations:
          summary: Git has not been read for {{ $value | humanizeDuration }}, so no new release starts.
      - alert: SluiceStatusUnsent
        expr: sluice_unsent_age_seconds > 10 * 60
        labels: {severity: warning}
        annotations:
          summary: Results have waited {{ $value | humanizeDuration }} to be pushed, and later stages wait for them.
      - alert: SluiceClusterUntrusted
        expr: sluice_cluster_trust{trust="Untrusted"}
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The status branch of {{ $labels.peer }} is unsigned, wrongly signed, old or unreadable.
      - alert: SluiceDefinitionsInvalid
        expr: sluice_definition_errors > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The main branch has {{ $value }} errors. Run sluice validate.
      - alert: SluiceWatcherFailing
        expr: sluice_watcher_problems > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Pipeline {{ $labels.pipeline }} has a {{ $labels.kind }} problem. Run sluice status.
      - alert: SluiceStageFailed
        expr: sluice_stage_phase{phase=~"Failed|RolledBack|Unverified"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Stage {{ $labels.pipeline }}/{{ $labels.stage }} is {{ $labels.phase }}.
      - alert: SluiceStageDegraded
        expr: sluice_stage_health{health="Degraded"}
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: What {{ $labels.pipeline }}/{{ $labels.stage }} runs is degraded.
      - alert: SluiceDeploymentSlow
        expr: sluice_stage_duration_seconds > 120 * 60 and ignoring (phase) sluice_stage_phase{phase=~"Deploying|Verifying"}
        labels: {severity: warning}
        annotations:
          summary: Stage {{ $labels.pipeline }}/{{ $labels.stage }} has been at one deployment for {{ $value | humanizeDuration }}.
      - alert: SluiceReleaseRefused
        expr: sluice_stage_refused
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A release cannot start in {{ $labels.pipeline }}/{{ $labels.stage }} ({{ $labels.reason }}). Run sluice why.
      - alert: SluiceStageHeld
        expr: sluice_stage_held
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: Stage {{ $labels.pipeline }}/{{ $labels.stage }} is still held, and its drift is not repaired.
      - alert: SluiceRecordDamaged
        expr: sluice_stage_damaged
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The record of {{ $labels.pipeline }}/{{ $labels.stage }} cannot be read. The controller's log says what to do.
      - alert: SluiceNotificationsStuck
        expr: sluice_notifications_queued > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Notifications for Secret {{ $labels.secret }} are not getting through.
      - alert: SluiceNotificationsDropped
        expr: increase(sluice_notifications_total{result="dropped"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: Notifications for Secret {{ $labels.secret }} were given up.
      - alert: SluiceNotificationSecretInvalid
        expr: sluice_notification_secret_valid == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Secret {{ $labels.secret }} is faulty and gets no notifications. Its Event says why.
