# Every kind of value.
version: 1
data_dir: data
enforce: challenge
trusted_proxies: [10.0.0.0/8, 192.0.2.1, "2001:db8::/32"]
allow:
  - 198.51.100.0/24
  - user:monitor

sites:
  - name: shop
    hosts: [Shop.Example.com., "*.shop.example.com"]
    enforce: off
  - name: wiki
    hosts: wiki.example.com
input:
  log_format: '$remote_addr [$time_local] "$request" $status'
  time_zone: Europe/Berlin
  trust_identity: true
sources:
  tail:
    - path: logs/*.log
      input:
        json_fields: {client: http.peer}
  syslog:
    listen: "[::1]:5140"
  http:
    - listen: 127.0.0.1:9751
      token: {file: token.txt}
      tls_cert: tls/cert.pem
      tls_key: /etc/levee/key.pem
detectors:
  flood: {mode: on, tolerance: 1.5}
  forest:
    mode: off
ladder:
  ban_for: 1d12h
  max_for: 4w
  ban_budget: 0
crawlers:
  domains: [crawl.example.net]
audit:
  hash_key: {file: token.txt}
limits:
  max_subjects: 50000
