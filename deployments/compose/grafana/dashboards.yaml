apiVersion: 1
providers:
  - name: levee
    type: file
    options: {path: /etc/grafana/dashboards}
