# A fleet of one, with nginx in front and monitoring beside it: docker compose up --wait
# docs/deploy.md says how to use it.
name: levee

x-service: &service
  restart: unless-stopped
  logging: {driver: local}

x-levee: &levee
  <<: *service
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-check: &check
  interval: 10s
  timeout: 5s
  start_period: 2m

services:
  # It makes each secret once, in a volume that only its users mount.
  secrets:
    image: &nginx-image nginx:1.30-alpine
    entrypoint: [sh, /secrets.sh]
    network_mode: none
    volumes:
      - ./secrets.sh:/secrets.sh:ro
      - levee-secret:/run/secrets/levee
      - redis-secret:/run/secrets/redis
      - clickhouse-secret:/run/secrets/clickhouse
      - grafana-secret:/run/secrets/grafana

  kafka:
    <<: *service
    image: &kafka-image apache/kafka:4.1.1
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    volumes: [kafka:/var/lib/kafka/data]
    healthcheck:
      <<: *check
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/9092"]

  # The lines are not redacted, so the topic keeps them for a day.
  topic:
    image: *kafka-image
    entrypoint: [/opt/kafka/bin/kafka-topics.sh]
    command: [--bootstrap-server, "kafka:9092", --create, --if-not-exists, --topic, gateway-logs, --partitions, "6",
      --config, retention.ms=86400000, --config, segment.ms=3600000]
    depends_on:
      kafka: {condition: service_healthy}

  redis:
    <<: *service
    image: redis:8.2-alpine
    command: [redis-server, /run/secrets/redis/redis.conf, --appendonly, "yes", --maxmemory-policy, noeviction]
    volumes: [redis:/data, "redis-secret:/run/secrets/redis:ro"]
    depends_on: &after-secrets
      secrets: {condition: service_completed_successfully}
    healthcheck:
      <<: *check
      test: [CMD, sh, -c, "REDISCLI_AUTH=$$(cat /run/secrets/redis/secret) redis-cli ping | grep -q PONG"]

  clickhouse:
    <<: *service
    image: clickhouse/clickhouse-server:26.7
    environment:
      CLICKHOUSE_USER: levee
      CLICKHOUSE_PASSWORD_FILE: /run/secrets/clickhouse/secret
    volumes: [clickhouse:/var/lib/clickhouse, "clickhouse-secret:/run/secrets/clickhouse:ro"]
    depends_on: *after-secrets
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8123/ping"]

  levee:
    <<: *levee
    build: {context: ../.., dockerfile: deployments/docker/Dockerfile}
    # A new group would begin at the topic's end, and miss the first requests.
    command: [run, --config, /etc/levee/levee.yaml, --since, 10m]
    volumes:
      # A mounted file would not follow an editor that replaces it, so this is the folder.
      - ./levee:/etc/levee:ro
      - levee:/var/lib/levee
      - levee-secret:/run/secrets/levee:ro
      - redis-secret:/run/secrets/redis:ro
      - clickhouse-secret:/run/secrets/clickhouse:ro
    ports: ["127.0.0.1:9750:9750"]
    networks:
      default: {ipv4_address: 172.29.97.2}
    mem_limit: 1536m
    stop_grace_period: 1m
    depends_on:
      topic: {condition: service_completed_successfully}
      redis: {condition: service_healthy}
      clickhouse: {condition: service_healthy}

  nginx:
    <<: *service
    image: *nginx-image
    entrypoint: [sh, /compose/start.sh]
    environment:
      # nginx looks a name up only once, and will not start while levee is down. So this is an address.
      HOOKS: 172.29.97.2:9752
      # Your application. This one is a page that nginx serves itself.
      UPSTREAM: 127.0.0.1:3000
    volumes:
      - ./nginx:/compose:ro
      - ../gateways/nginx:/gateways:ro
      - logs:/var/log/nginx
    ports: ["127.0.0.1:8080:80"]
    networks:
      default: {ipv4_address: 172.29.97.3}
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/"]

  ship:
    <<: *levee
    # The health check is for levee run, and some releases of Compose fail --wait if it is switched off here.
    build: {context: ../.., dockerfile: deployments/docker/Dockerfile, target: unchecked}
    command: [ship, --kafka, "kafka:9092", --topic, gateway-logs, --tail, /var/log/nginx/levee.log]
    volumes: [ship:/var/lib/levee, "logs:/var/log/nginx:ro"]
    depends_on:
      topic: {condition: service_completed_successfully}
      nginx: {condition: service_started}

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *service
    image: grafana/grafana:12.3.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana/secret
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/levee.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/levee.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/levee.yaml:ro
      - ../monitoring/dashboard.json:/etc/grafana/dashboards/levee.json:ro
      - grafana:/var/lib/grafana
      - grafana-secret:/run/secrets/grafana:ro
    ports: ["127.0.0.1:3001:3000"]
    depends_on: *after-secrets
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

networks:
  default:
    ipam:
      # levee/levee.yaml names the gateway and nginx.
      config: [{subnet: 172.29.97.0/24, gateway: 172.29.97.1, ip_range: 172.29.97.128/25}]

volumes:
  kafka:
  redis:
  clickhouse:
  levee:
  ship:
  logs:
  prometheus:
  grafana:
  levee-secret:
  redis-secret:
  clickhouse-secret:
  grafana-secret:
