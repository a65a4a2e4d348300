# The whole stack on simulated payments. The dashboard is at http://127.0.0.1:3000, and the desk at port 9470.
#   docker compose -f deploy/compose.yaml up --build
#   docker compose -f deploy/compose.yaml down --volumes
name: streamcost

x-streamcost: &streamcost
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  environment:
    KAFKA_BROKERS: kafka:19092
    STREAMCOST_TOKEN: ${STREAMCOST_TOKEN:-demo}
  depends_on:
    topics:
      condition: service_completed_successfully

services:
  kafka:
    image: apache/kafka:4.1.0
    ports: ["127.0.0.1:9092:9092"]
    volumes: [kafka:/var/lib/kafka/data]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_LISTENERS: STACK://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: STACK://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: STACK:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      # The internal topics ask for three brokers by default.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 15s
      retries: 8

  topics:
    image: apache/kafka:4.1.0
    entrypoint: [bash, -ec]
    command:
      - |
        for topic in payments payments.scored payments.dead; do
          /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --create --if-not-exists --topic $$topic
        done
    depends_on:
      kafka:
        condition: service_healthy

  streamcost:
    <<: *streamcost
    # The default changes with each new container, so it could not serve as a worker's group_instance_id.
    hostname: streamcost
    restart: unless-stopped
    stop_grace_period: 60s
    ports: ["127.0.0.1:9464:9464"]
    volumes:
      - ./demo.toml:/etc/streamcost/streamcost.toml:ro
      - state:/var/lib/streamcost

  desk:
    <<: *streamcost
    command: [desk, /etc/streamcost/streamcost.toml]
    restart: unless-stopped
    ports: ["127.0.0.1:9470:9470"]
    volumes:
      - ./demo.toml:/etc/streamcost/streamcost.toml:ro
      - desk:/var/lib/streamcost

  # An hour of payments. Half way, the fraud changes its habits.
  feeder:
    <<: *streamcost
    init: true
    entrypoint: [bash, -o, pipefail, -c]
    command:
      - >-
        python -m streamcost.demo --events 1080000 --rate 300
        | streamcost feed /etc/streamcost/streamcost.toml - --topic payments
    volumes:
      - ./demo.toml:/etc/streamcost/streamcost.toml:ro

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.3.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      # Anyone who reaches the port may look; there is no account that could change anything.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/streamcost.json
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/streamcost.json:/etc/grafana/dashboards/streamcost.json:ro
    depends_on: [prometheus]

volumes:
  desk:
  kafka:
  prometheus:
  state:
