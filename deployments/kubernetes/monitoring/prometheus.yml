# For a Prometheus in the cluster that has no operator, and may list pods. The alerts and the dashboard want this job's name.
scrape_configs:
  - job_name: levee
    kubernetes_sd_configs:
      - role: pod
        namespaces: {names: [levee, levee-xdp]}
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name, __meta_kubernetes_pod_container_port_name]
        regex: levee;admin
        action: keep
      - source_labels: [__meta_kubernetes_pod_name]
        target_label: instance
