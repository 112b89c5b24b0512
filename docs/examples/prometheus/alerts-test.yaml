rule_files: [alerts.yaml]
evaluation_interval: 5m
tests:
  - name: a machine that catches up within minutes is no alert
    interval: 5m
    input_series:
      - {series: 'provgate_slot_in_sync{instance="quick", slot="prod"}', values: 1 1 1 0 1}
      - {series: 'provgate_slot_in_sync{instance="stuck", slot="prod"}', values: 1 0 0 0 0}
    alert_rule_test:
      - eval_time: 15m
        alertname: ProvgateOutOfSync
        exp_alerts:
          - exp_labels: {severity: warning, instance: stuck, slot: prod}
            exp_annotations: {summary: stuck does not serve what prod has live}
  - name: a slot that was never checked counts as not checked
    interval: 5m
    input_series:
      - {series: 'provgate_slot_live_since_timestamp_seconds{instance="a", slot="checked"}', values: 0x300}
      - {series: 'provgate_slot_last_check_timestamp_seconds{instance="a", slot="checked"}', values: 0+300x300}
      - {series: 'provgate_slot_live_since_timestamp_seconds{instance="a", slot="never"}', values: 0x300}
    alert_rule_test:
      - eval_time: 25h
        alertname: ProvgateNotChecked
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, slot: never}
            exp_annotations: {summary: never has not been checked on a for a day}
  - name: a verifier's first refusal alerts, and old ones that a new machine reports do not
    interval: 5m
    input_series:
      - {series: 'provgate_slot_readable{instance="old", slot="prod"}', values: 1x6}
      - {series: 'provgate_slot_refusals_total{instance="old", slot="prod", verifier="files.lock"}', values: _x5 1 1}
      - {series: 'provgate_slot_readable{instance="new", slot="prod"}', values: _x5 1 1}
      - {series: 'provgate_slot_refusals_total{instance="new", slot="prod", verifier="gate.assert"}', values: _x5 9 9}
    alert_rule_test:
      - eval_time: 30m
        alertname: ProvgateRefusals
        exp_alerts:
          - exp_labels: {severity: info, slot: prod, verifier: files.lock}
            exp_annotations: {summary: files.lock refused a release for prod}
