# Like default, with every warning turned into a refusal.
version: 1
extends: default
verifiers:
  files.coverage: enforce
  files.no-pickle: enforce
warnings: refuse
