global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: fleetdoor # the rules rely on this name
    authorization:
      credentials_file: fleetdoor.key # fleetdoor keys create prometheus --role gate > fleetdoor.key
    static_configs:
      - targets: ["127.0.0.1:8200"] # each replica, and not the load balancer
