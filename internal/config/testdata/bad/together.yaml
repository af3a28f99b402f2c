trusted_proxies: [0.0.0.0/0, "::/0"]
sites:
  - name: shop
    hosts: [shop.example]
  - name: shop
    hosts: [SHOP.example]
input:
  format: combined
  log_format: $remote_addr
sources:
  http:
    - listen: 127.0.0.1:9751
      tls_cert: cert.pem
ladder:
  challenge_for: 3h
  max_for: 2h
