groups:
  - name: fleetdoor
    rules:
      - alert: FleetdoorUnreachable
        expr: up{job="fleetdoor"} == 0 or absent(up{job="fleetdoor"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} gives no metrics: it is down, or cannot check keys"

      - alert: FleetdoorOutOfService
        expr: increase(fleetdoor_refusals_total{reason="out_of_service"}[2m]) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} refuses calls, most likely because it cannot write the audit log"

      - alert: FleetdoorAppNotAnswering
        expr: fleetdoor_app_answered == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.app }} did not answer its last tools/list on {{ $labels.instance }}"

      - alert: FleetdoorAppRestarting
        expr: increase(fleetdoor_app_restarts_total[15m]) > 3
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.app }} keeps exiting on {{ $labels.instance }}"

      - alert: FleetdoorCallsFailing
        expr: |
          sum by (app) (rate(fleetdoor_calls_total{outcome=~"unavailable|interrupted"}[5m]))
            / sum by (app) (rate(fleetdoor_calls_total[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.app }} get no answer from it"

      - alert: FleetdoorCallsSlow
        expr: histogram_quantile(0.95, sum by (app, le) (rate(fleetdoor_call_duration_seconds_bucket[5m]))) > 10
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "One call in twenty to {{ $labels.app }} takes over {{ $value | humanizeDuration }}"

      - alert: FleetdoorManyBadCredentials
        expr: sum(rate(fleetdoor_refusals_total{reason="unauthenticated"}[5m])) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: More than one request a second has no valid credential
