# For the Compose file.
global:
  scrape_interval: 5s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: onefold
    static_configs:
      - targets: ["onefold:8420"]
