# Fluent Bit 3.2 or later: sends a gateway's log to Kafka, one line to a record. Make /var/lib/fluent-bit first.

service:
  flush: 0.2
  storage.path: /var/lib/fluent-bit/buffer
  # Without a cap, the wait between tries grows to half an hour.
  scheduler.cap: 10

pipeline:
  inputs:
    - name: tail
      tag: gateway
      path: /var/log/nginx/levee.log
      db: /var/lib/fluent-bit/positions.db
      # Otherwise a file that appeared while Fluent Bit was down is read from its end.
      read_from_head: on
      refresh_interval: 1
      rotate_wait: 60
      # levee reads no longer line. By default one over 32 KiB, which a client can cause, ends the reading of its file.
      buffer_max_size: 262144
      skip_long_lines: on
      storage.type: filesystem

  outputs:
    - name: kafka
      match: gateway
      brokers: 127.0.0.1:9092
      topics: gateway-logs
      format: raw
      raw_log_key: log
      retry_limit: no_limits
      queue_full_retries: 0
      # Beyond this the oldest lines are dropped.
      storage.total_limit_size: 1G
      rdkafka.acks: all
      rdkafka.enable.idempotence: "true"
      rdkafka.compression.codec: lz4
      # The default would drop a line after five minutes without Kafka.
      rdkafka.message.timeout.ms: 0
      # A line leaves the disk when it enters this queue, so a crash loses up to so many.
      rdkafka.queue.buffering.max.messages: 20000
      # rdkafka.security.protocol: sasl_ssl
      # rdkafka.ssl.ca.location: /etc/fluent-bit/kafka-ca.pem
      # rdkafka.sasl.mechanism: SCRAM-SHA-512
      # rdkafka.sasl.username: shipper
      # rdkafka.sasl.password: ${KAFKA_PASSWORD}
