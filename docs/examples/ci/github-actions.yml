# .github/workflows/provgate.yml
# Replace YOUR_PROVGATE_IMAGE with an image that has provgate, git and git-lfs.
name: provgate

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read
  actions: read # this and the next are for the upload to code scanning
  security-events: write

jobs:
  gate:
    runs-on: ubuntu-latest
    container: YOUR_PROVGATE_IMAGE
    steps:
      - uses: actions/checkout@v4
        with:
          lfs: true
      - name: Verify the models
        run: provgate verify models/*/ --policy ci --format sarif --output provgate.sarif
      - name: Explain a refusal in the job's summary
        if: ${{ failure() }}
        run: provgate verify models/*/ --policy ci --format markdown >>"$GITHUB_STEP_SUMMARY"
      # Leave this step out if the repository has no code scanning.
      - uses: github/codeql-action/upload-sarif@v4
        if: ${{ !cancelled() && hashFiles('provgate.sarif') != '' }}
        with:
          sarif_file: provgate.sarif
