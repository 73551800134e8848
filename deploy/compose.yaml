# A trial fleet: two replicas that share one budget and one throttle through Valkey.
#   docker compose -f deploy/compose.yaml up --build
# Any span may go to either replica. Ports are published on loopback only, since nothing here asks for a token.
name: evalsieve

x-replica: &replica
  build: {context: .., dockerfile: deploy/Dockerfile}
  command: [run, --config, /etc/evalsieve/compose.yaml]
  depends_on:
    valkey: {condition: service_healthy}
  networks:
    # Containers on this network reach both replicas under one name.
    default: {aliases: [evalsieve]}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  mem_limit: 512m
  # Longer than the 25 s drain. Docker's default would kill it after 10.
  stop_grace_period: 30s
  restart: unless-stopped

services:
  replica-a:
    <<: *replica
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318", "127.0.0.1:8888:8888"]
    # The folder is mounted, because a mounted file stops following edits once an editor replaces it.
    volumes: ["./config:/etc/evalsieve:ro", "storage-a:/var/lib/evalsieve"]

  replica-b:
    <<: *replica
    ports: ["127.0.0.1:4327:4317", "127.0.0.1:4328:4318", "127.0.0.1:8889:8888"]
    volumes: ["./config:/etc/evalsieve:ro", "storage-b:/var/lib/evalsieve"]

  valkey:
    image: valkey/valkey:9.1-alpine
    # The replicas restore today's spend to an empty ledger, so it saves nothing. It must never evict.
    command: [valkey-server, --save, "", --maxmemory, 192mb, --maxmemory-policy, noeviction]
    healthcheck:
      test: [CMD, valkey-cli, ping]
      interval: 2s
    user: "999:1000"
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 256m
    restart: unless-stopped

volumes:
  storage-a:
  storage-b:
