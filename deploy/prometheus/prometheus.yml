global:
  scrape_interval: 15s

rule_files: [alerts.yml]

# One job for each stream, with all of its workers, and with "streamcost" in its name.
scrape_configs:
  - job_name: streamcost
    static_configs:
      - targets: ["streamcost:9464"]
  # The dashboard finds a stream's desk by this suffix.
  - job_name: streamcost-desk
    static_configs:
      - targets: ["desk:9470"]
