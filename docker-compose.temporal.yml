# A fleet on one machine, for trying Belay out. Temporal and its UI ask for no
# credential here, so every port is on loopback. See docs/deploy.md.
name: belay

x-worker: &worker
  build: {context: ., args: [COMMIT]}
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: ["/tmp:exec,mode=1777", "/home/belay:exec,uid=10001,gid=10001"]
  stop_grace_period: 45s
  healthcheck:
    test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9090/readyz"]
    interval: 10s
    start_period: 1m
  depends_on:
    temporal-namespace: {condition: service_completed_successfully}

x-worker-environment: &worker-environment
  BELAY_WORKER_CONFIG: /etc/belay/worker.yaml
  BELAY_DATABASE_URL: postgres://belay@postgres:5432/belay?sslmode=disable
  PGPASSWORD: ${POSTGRES_PASSWORD:-belay} # In the URL it would need escaping.
  TEMPORAL_ADDRESS: temporal:7233
  # These are passed on from your environment, if it has them.
  ANTHROPIC_API_KEY:
  ANTHROPIC_BASE_URL:
  OPENAI_API_KEY:
  OPENAI_BASE_URL:
  GEMINI_API_KEY:
  OPENROUTER_API_KEY:
  XAI_API_KEY:
  DEEPSEEK_API_KEY:
  MISTRAL_API_KEY:
  GROQ_API_KEY:
  AZURE_OPENAI_API_KEY:
  AZURE_OPENAI_ENDPOINT:
  OLLAMA_HOST:
  LLAMACPP_BASE_URL:
  LMSTUDIO_BASE_URL:

services:
  postgres:
    image: postgres:16
    restart: unless-stopped
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: belay
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-belay}
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the image's set-up server answers on its socket only.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=belay]
      interval: 2s
      retries: 60

  temporal-schema:
    image: &admin-tools temporalio/admin-tools:1.32.1
    command: [sh, /setup/schema.sh]
    environment:
      SQL_PLUGIN: postgres12
      SQL_HOST: postgres
      SQL_PORT: "5432"
      SQL_USER: belay
      SQL_PASSWORD: ${POSTGRES_PASSWORD:-belay}
    volumes: ["./deploy/compose/temporal:/setup:ro"]
    depends_on:
      postgres: {condition: service_healthy}

  temporal:
    image: temporalio/server:1.32.1
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: belay
      POSTGRES_PWD: ${POSTGRES_PASSWORD:-belay}
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /setup/dynamic-config.yaml
    ports: ["127.0.0.1:${TEMPORAL_PORT:-7233}:7233"]
    volumes: ["./deploy/compose/temporal:/setup:ro"]
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
      interval: 2s
      retries: 60
    depends_on:
      temporal-schema: {condition: service_completed_successfully}

  temporal-namespace:
    image: *admin-tools
    command: [sh, /setup/namespace.sh]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    volumes: ["./deploy/compose/temporal:/setup:ro"]
    depends_on:
      temporal: {condition: service_healthy}

  temporal-ui:
    image: temporalio/ui:2.55.0
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_CSRF_COOKIE_INSECURE: "true" # It is served without TLS.
    ports: ["127.0.0.1:${TEMPORAL_UI_PORT:-8233}:8080"]
    depends_on:
      temporal: {condition: service_healthy}

  # Calls models, and publishes the HTTP API.
  worker:
    <<: *worker
    environment: *worker-environment
    ports: ["127.0.0.1:${BELAY_API_PORT:-8080}:8080"]
    volumes: ["./deploy/compose/belay:/etc/belay:ro", "worker-state:/var/lib/belay"]

  # Also runs the file and shell tools of the runs in /workspaces/TENANT/NAME.
  workspace-worker:
    <<: *worker
    environment:
      <<: *worker-environment
      BELAY_WORKSPACE_ROOTS: /workspaces/{tenant}
    volumes: ["./deploy/compose/belay:/etc/belay:ro", "workspace-state:/var/lib/belay", "workspaces:/workspaces"]

volumes:
  postgres:
  worker-state:
  workspace-state:
  workspaces:
