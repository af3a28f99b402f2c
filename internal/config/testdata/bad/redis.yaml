redis:
  url: redis://levee:an-invented-password@cache
  prefix: "{shop}"
  timeout: 10ms
  tls:
    cert: client.pem
