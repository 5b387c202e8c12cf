# A GitHub Actions workflow that fails unless every app behind a deployed door answers.
# Call it after your deploy job. The key comes from `fleetdoor keys create ci --role gate`.
name: Release gate

on:
  workflow_call:
    inputs:
      url:
        description: The door's MCP endpoint
        type: string
        required: true
      apps:
        description: The apps that must be in the fleet, with commas between them
        type: string
        required: true
    secrets:
      FLEETDOOR_KEY:
        required: true

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4 # in another repository, add `with: {repository: ...}` for your copy of fleetdoor
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install fleetdoor
        run: pip install --constraint constraints.txt .
      - name: Ask every app
        run: fleetdoor gate "$URL" --expect "$APPS" --wait 120 --junit gate.xml
        env:
          URL: ${{ inputs.url }}
          APPS: ${{ inputs.apps }}
          FLEETDOOR_KEY: ${{ secrets.FLEETDOOR_KEY }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: release-gate
          path: gate.xml
