# Adds Kafka and a simulated hospital to compose.yaml, as a project of its own.
# The feed makes up a new history each time it starts, so the broker and the monitor keep theirs in memory.
name: cdi-demo

services:
  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    tmpfs: ["/var/lib/kafka/data:mode=1777"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 10s
      retries: 18

  feed:
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [demo, --kafka, "kafka:9092", --publish-only]
    depends_on:
      kafka: {condition: service_healthy}
    healthcheck: {disable: true}
    init: true

  monitor:
    restart: "no"
    environment:
      CDI_KAFKA__BROKERS: kafka:9092
      CDI_STATE: /tmp/state
    volumes:
      - ./settings.demo.toml:/etc/cdi-monitor/settings.toml:ro
