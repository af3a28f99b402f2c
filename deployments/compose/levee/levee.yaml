# After a change: docker compose exec levee levee reload

# levee only observes until this is limit, challenge or ban.
enforce: off

# This host's requests reach nginx from Docker's gateway, or from Docker Desktop's. So X-Forwarded-For can name a client to try.
# Remove both before you publish nginx to others, and list your load balancer if you have one.
trusted_proxies: [172.29.97.1, 192.168.65.1]

gate:
  listen: 0.0.0.0:9752
  hooks: {peers: [172.29.97.3]}

kafka: {brokers: ["kafka:9092"], topic: gateway-logs}
redis: {url: "redis://redis:6379", password: {file: /run/secrets/redis/secret}}
clickhouse: {url: "clickhouse://levee@clickhouse:9000", password: {file: /run/secrets/clickhouse/secret}}
audit: {hash_key: {file: /run/secrets/levee/secret}}

admin: {listen: "0.0.0.0:9750", url: "http://127.0.0.1:9750"}

# Keep mem_limit in compose.yaml well above this.
limits: {memory_mib: 1024}
