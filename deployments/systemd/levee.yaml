# Every key: /usr/share/doc/levee/docs/config.md
# After an edit: sudo levee config check && sudo systemctl restart levee
# For enforce and allow, a reload is enough.

# The service can write nowhere else.
data_dir: /var/lib/levee

# levee only observes. When "sudo levee decisions" looks right, set up the gate below, and go on to limit, challenge or ban.
enforce: "off"

# levee detects the format, and waits for a file that is not there yet.
sources:
  tail:
    - path: /var/log/nginx/access.log

# Behind a load balancer or a CDN, name it, or all visitors look like one.
#trusted_proxies: [10.0.0.0/8]

# These are never acted on.
#allow: [198.51.100.0/24]

# With a log alone nothing is stopped. Your gateway can ask levee about each request here:
# see /usr/share/doc/levee/docs/gateways.md.
#gate:
#  listen: 127.0.0.1:9752
