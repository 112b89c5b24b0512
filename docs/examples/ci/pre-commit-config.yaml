# .pre-commit-config.yaml. It uses the provgate on PATH.
repos:
  - repo: local
    hooks:
      - id: provgate
        name: provgate verify
        language: system
        entry: sh -c 'provgate verify models/*/ --policy ci --quiet'
        # A commit that only deletes a file matches no `files` pattern, and must be checked too.
        always_run: true
        pass_filenames: false
