version: 1
extends: production
assert:
  - {fact: bundle.eval_report/metrics/auc, min: 0.8}
