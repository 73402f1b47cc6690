# Not tested: no container engine was at hand. Two replicas on one database, on ports 8470 and 8471:
#   DB_PASSWORD=$(openssl rand -hex 16) docker compose -f deploy/compose.yaml up
services:
  database:
    image: postgres:15
    environment: {POSTGRES_USER: tollbar, POSTGRES_PASSWORD: "${DB_PASSWORD:?}"}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, tollbar], interval: 2s}

  tollbar:
    build: {context: .., dockerfile: deploy/Dockerfile}
    depends_on: {database: {condition: service_healthy}}
    deploy: {replicas: 2}
    init: true
    stop_grace_period: 40s
    environment:
      TOLLBAR_STATE: "postgres://tollbar:${DB_PASSWORD:?}@database/tollbar"
      TOLLBAR_KEY_DIR: /var/lib/tollbar/keys
    volumes: ["../examples/refunds:/etc/tollbar:ro", "keys:/var/lib/tollbar"]
    ports: ["127.0.0.1:8470-8471:8470"]

volumes: {database: {}, keys: {}}
