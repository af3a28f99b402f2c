enforce: bann
trusted_proxies:
  - 10.0.0.0/8
  - proxy.example
allow: campaign:c1
sites:
  - name: "*"
    hosts: [https://shop.example/]
input:
  time_zone: Mars/Olympus
detectors:
  flood: {tolerance: 0.1}
  scan: {tolerance: 101}
audit:
  retention: 59m
admin:
  listen: 9750
