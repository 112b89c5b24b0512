# Like default, and a digest must cover every file, with no pickles and no overrides.
version: 1
extends: default
verifiers:
  files.coverage: required
  files.no-pickle: required
override: forbidden
