# Like default, with every warning turned into a refusal.
version: 1
extends: default
verifiers:
  bundle.complete: enforce
  files.coverage: enforce
  files.no-pickle: enforce
warnings: refuse
