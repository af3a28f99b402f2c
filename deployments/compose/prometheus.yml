global: {scrape_interval: 5s, evaluation_interval: 15s}

# Alerts show at http://127.0.0.1:9090/alerts. To be told of them, name your Alertmanager under alerting.
rule_files: [alerts.yml]

scrape_configs:
  - job_name: levee
    static_configs: [{targets: ["levee:9750"]}]
