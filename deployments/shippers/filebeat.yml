# Filebeat 9: sends a gateway's log to Kafka, one line to a record.

filebeat.inputs:
  - type: filestream
    id: gateway
    # The rotated file is named too, so that a restart finishes it.
    paths: [/var/log/nginx/levee.log, /var/log/nginx/levee.log.1]
    # A file is known by its first bytes, and is not read until it has them. The default is 1,024.
    prospector.scanner.fingerprint.length: 128
    prospector.scanner.check_interval: 1s
    backoff.init: 100ms
    backoff.max: 1s
    # levee reads no longer line.
    message_max_bytes: 262144

# The position moves on once Kafka has the lines, so the file is the buffer. The default would hold them for 10 seconds.
queue.mem:
  flush.timeout: 200ms

output.kafka:
  hosts: ["127.0.0.1:9092"]
  topic: gateway-logs
  # Kafka 4 refuses older versions of the protocol.
  version: "2.1.0"
  codec.format:
    string: "%{[message]}"
  required_acks: -1
  compression: lz4
  backoff.max: 10s
  # ssl.certificate_authorities: [/etc/filebeat/kafka-ca.pem]
  # sasl.mechanism: SCRAM-SHA-512
  # username: shipper
  # password: ${KAFKA_PASSWORD}
