# Vector: sends a gateway's log to Kafka, one line to a record.

data_dir: /var/lib/vector

sources:
  gateway:
    type: file
    # The rotated file is named too, so that a restart finishes it. Vector knows a file by its first line.
    include: [/var/log/nginx/levee.log, /var/log/nginx/levee.log.1]
    oldest_first: true
    # levee reads no longer line. The default would drop those over 100 KiB.
    max_line_bytes: 262144
    # How long a new file may go unseen.
    glob_minimum_cooldown_ms: 1000

sinks:
  kafka:
    type: kafka
    inputs: [gateway]
    bootstrap_servers: 127.0.0.1:9092
    topic: gateway-logs
    encoding: {codec: text}
    compression: zstd
    # The position in the file moves on once the lines are in this buffer.
    acknowledgements: {enabled: true}
    buffer: {type: disk, max_size: 1073741824, when_full: block}
    # The default would drop a line after five minutes without Kafka.
    message_timeout_ms: 0
    librdkafka_options:
      acks: all
      enable.idempotence: "true"
    # tls: {enabled: true, ca_file: /etc/vector/kafka-ca.pem}
    # sasl: {enabled: true, mechanism: SCRAM-SHA-512, username: shipper, password: "SECRET[files.kafka-password]"}

# secret:
#   files: {type: directory, path: /etc/vector/secrets, remove_trailing_whitespace: true}
