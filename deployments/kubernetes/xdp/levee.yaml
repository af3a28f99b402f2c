# An agent needs no hash key and no Kafka. Give it the workers' sites, allow and trusted_proxies.

# Nothing is dropped until this is ban, here and at the workers.
enforce: off

redis: {url: "redis://redis.data:6379"}

allow: [10.0.0.0/8, 100.64.0.0/10, 172.16.0.0/12, 192.168.0.0/16, "fc00::/7"]
trusted_proxies: []

xdp:
  interface: eth0
  # These are the ports in the packets as they arrive: behind a NodePort, that one. The cluster's own traffic is left alone.
  ports: [80, 443]
  # This is the host's /sys/fs/bpf/levee. A runtime's AppArmor profile forbids writing under /sys/fs.
  pin_dir: /bpf/levee
