# The demo on real servers. It prints a link to the console.
#   docker compose -f deploy/compose.yaml up --build --attach onefold
# The passwords are public, so only the console and Grafana are published, and only on this machine.
name: onefold

x-postgres: &postgres
  image: postgres:17
  environment:
    POSTGRES_PASSWORD: demo
  healthcheck:
    # Over TCP, which the image's temporary server does not answer.
    test: [CMD, pg_isready, --host=127.0.0.1]
    interval: 2s
    retries: 60

services:
  onefold:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command:
      - demo
      - --bank=mysql://root:demo@bank/bank
      - --lender=postgres://postgres:demo@mortgage/mortgage
      - --store=postgres://postgres:demo@golden/golden
      - --broker=amqp://onefold:demo@rabbitmq/%2f
    environment:
      ONEFOLD_CONFIG: /home/nonroot/onefold-demo/onefold.toml
    ports: ["127.0.0.1:8420:8420"]
    cap_drop: [ALL]
    depends_on:
      bank: { condition: service_healthy }
      mortgage: { condition: service_healthy }
      golden: { condition: service_healthy }
      rabbitmq: { condition: service_started }

  bank:
    image: mariadb:10.11
    command: [--log-bin=binlog, --binlog-format=ROW]
    environment:
      MARIADB_ROOT_PASSWORD: demo
    healthcheck:
      test: [CMD, healthcheck.sh, --connect, --innodb_initialized]
      interval: 2s
      retries: 60

  mortgage: *postgres

  golden: *postgres

  rabbitmq:
    image: rabbitmq:4.2
    environment:
      RABBITMQ_DEFAULT_USER: onefold
      RABBITMQ_DEFAULT_PASS: demo

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v2.53.0
    volumes: ["./prometheus:/etc/prometheus:ro"]

  grafana:
    profiles: [monitoring]
    image: grafana/grafana:11.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/onefold.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/dashboard.json:/etc/grafana/onefold.json:ro
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
