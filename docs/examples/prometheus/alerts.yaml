# Alert rules for `provgate serve` and `provgate slot sync --watch --metrics`, scraped as the job `provgate`.
# Try changes with: promtool test rules alerts-test.yaml
groups:
  - name: provgate
    rules:
      - alert: ProvgateRevokedReleaseIsLive
        expr: provgate_slot_revoked == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.slot }} has a revoked release live. Run: provgate slot rollback {{ $labels.slot }}"
      - alert: ProvgateCheckFailed
        expr: provgate_slot_last_check_success == 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.slot }} failed its last check on {{ $labels.instance }}"
      - alert: ProvgateLogUnreadable
        expr: provgate_store_readable == 0 or provgate_slot_readable == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read the store, or a log was altered. Run: provgate audit verify"
      - alert: ProvgateOutOfSync
        expr: provgate_slot_in_sync == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not serve what {{ $labels.slot }} has live"
      - alert: ProvgateNotChecked
        expr: >-
          time() - provgate_slot_live_since_timestamp_seconds > 86400
          unless time() - provgate_slot_last_check_timestamp_seconds <= 86400
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.slot }} has not been checked on {{ $labels.instance }} for a day"
      - alert: ProvgateOverrideLasts
        expr: max by (slot) (provgate_slot_overridden) == 1
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.slot }} has been live by an override for a day"
      # A verifier's first refusal starts a new series, which increase() alone would miss.
      - alert: ProvgateRefusals
        expr: >-
          max by (slot, verifier) (
            increase(provgate_slot_refusals_total[15m]) > 0
            or (provgate_slot_refusals_total unless provgate_slot_refusals_total offset 15m)
              and on (instance, slot) provgate_slot_readable offset 15m == 1
          )
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.verifier }} refused a release for {{ $labels.slot }}"
      - alert: ProvgateDown
        expr: up{job="provgate"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
      - alert: ProvgateReloadFailed
        expr: provgate_config_last_reload_successful == 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} still uses its old configuration and tokens; its log says why"
      - alert: ProvgateCertificateExpires
        expr: provgate_tls_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} expires within 14 days. Replace it, and send SIGHUP"
