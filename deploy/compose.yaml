# One machine: NATS, a coordinator and workers. See docs/deploy.md.
#
#   printf 'LONGPOLE_TOKEN=%s\nNATS_PASSWORD=%s\nTRACES=/scratch\n' $(openssl rand -hex 24) $(openssl rand -hex 24) >deploy/.env
#   docker compose -f deploy/compose.yaml up --build --detach --scale worker=4
name: longpole

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-longpole: &longpole
  <<: *confined
  image: longpole
  pull_policy: never
  depends_on: [nats]

x-nats-login: &nats-login
  LONGPOLE_NATS: nats://nats:4222
  LONGPOLE_NATS_USER: longpole
  LONGPOLE_NATS_PASSWORD: ${NATS_PASSWORD:?make one with openssl rand -hex 24}

# Traces keep their paths, so that the host's users can name them as they see them.
x-traces: &traces
  type: bind
  source: ${TRACES:?name the absolute directory that holds the traces}
  target: ${TRACES}
  read_only: true

services:
  nats:
    <<: *confined
    image: nats:2.15.3-alpine
    command: [nats-server, --config, /etc/nats/nats.conf]
    environment:
      # Without the inner quotes, NATS takes a password that starts with a digit for a number.
      NATS_PASSWORD: '"${NATS_PASSWORD}"'
    volumes:
      - ./nats.conf:/etc/nats/nats.conf:ro
      - queue:/data

  coordinator:
    <<: *longpole
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [coordinator, "--listen=0.0.0.0:8080", "--trace-root=${TRACES}", --memory=768MiB]
    mem_limit: 1g
    environment:
      <<: *nats-login
      LONGPOLE_TOKEN: ${LONGPOLE_TOKEN:?make one with openssl rand -hex 24}
    ports: ["127.0.0.1:8080:8080"]
    volumes:
      - *traces
      - store:/var/lib/longpole/store
      - /var/lib/longpole/tmp

  worker:
    <<: *longpole
    depends_on: [coordinator]
    command: [worker, --workers=2, --memory=1536MiB]
    mem_limit: 2g
    environment: *nats-login
    volumes:
      - *traces
      - /var/lib/longpole/tmp

volumes:
  queue:
  store:
