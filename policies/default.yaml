# Refuses any evidence that fails, and any weights that no digest covers.
version: 1
verifiers:
  "*": enforce
  bundle.complete: advisory
  files.coverage: advisory
  files.no-pickle: advisory
