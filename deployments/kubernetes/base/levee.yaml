# The config of workers and gates alike.

# levee only observes until this is limit, challenge or ban.
enforce: off

kafka: {brokers: ["kafka.data:9092"], topic: gateway-logs}
# Their passwords come from the Secret, if it has them.
redis: {url: "redis://redis.data:6379"}
clickhouse: {url: "clickhouse://clickhouse.data:9000"}
audit: {hash_key: {file: /run/secrets/levee/hash-key}}

# Where a node or a load balancer replaces the clients' addresses, a ban on its own would hit them all.
allow: &cluster [10.0.0.0/8, 100.64.0.0/10, 172.16.0.0/12, 192.168.0.0/16, "fc00::/7"]
# List a load balancer here if it sets X-Forwarded-For.
trusted_proxies: []

gate:
  # Narrow this to the gateways' pods, above all where nothing enforces the NetworkPolicy.
  hooks: {peers: *cluster}

# The address is that of kubectl port-forward.
admin: {listen: ":9750", url: "http://127.0.0.1:9750"}

# Keep the containers' memory limits well above this.
limits: {memory_mib: 1024}
