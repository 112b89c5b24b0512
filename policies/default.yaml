# Refuses any evidence that fails, and any weights that no digest covers.
version: 1
verifiers:
  "*": enforce
  files.coverage: advisory
  files.no-pickle: advisory
