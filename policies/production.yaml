# Like default, and a digest must cover every file, with no pickles and no overrides.
version: 1
extends: default
verifiers:
  bundle.complete: enforce
  files.coverage: enforce
  files.no-pickle: enforce
override: forbidden
