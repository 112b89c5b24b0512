checkpoint: build/model
encoders: build/encoders
tokenizer_version: v1
run_config: run.json
eval_report: build/eval.json
dataset:
  cursors: {events: 600}
  schema_contract: contract.json
  leakage_policy: leakage.json
  label_sets: {churn: label.json}
  data: build/data
acknowledge:
  test_size: a test split this small is enough for an example
