# docker compose run --rm mutstore init --reference reference.fasta
# docker compose run --rm mutstore load genomes.fasta --metadata samples.tsv
# docker compose run --rm mutstore token add me
# docker compose up --detach
#
# For three nodes, first put these two lines in the file .env, and run: docker compose up --wait cassandra-3
# COMPOSE_PROFILES=cluster
# MUTSTORE_HOSTS=cassandra,cassandra-2,cassandra-3
x-scripts: &scripts ./mutstore/admin/node:/mutstore:ro

x-node: &node
  image: cassandra:5.0.9 # the version that mutstore's additions are compiled for
  entrypoint: ["bash", "/mutstore/compose.sh"] # makes the password, and has writes reach the disk first
  restart: unless-stopped
  stop_grace_period: 2m
  environment:
    MAX_HEAP_SIZE: 2G
    CASSANDRA_SEEDS: cassandra
  healthcheck:
    test: ["CMD", "cqlsh", "-e", "SELECT release_version FROM system.local"]
    interval: 10s
    timeout: 10s
    retries: 30
    start_period: 30s

x-store: &store
  MUTSTORE_STORE: cassandra://${MUTSTORE_HOSTS:-cassandra}/mutstore
  MUTSTORE_CASSANDRA_USERNAME: mutstore
  MUTSTORE_CASSANDRA_PASSWORD_FILE: /keys/password

services:
  cassandra:
    <<: *node
    ports:
      - "127.0.0.1:9042:9042" # it has no TLS, so it stays off the network
    volumes:
      - *scripts
      - keys:/keys
      - cassandra-data:/var/lib/cassandra

  # Nodes must join a ring one at a time, so each waits for the one before.
  cassandra-2:
    <<: *node
    depends_on:
      cassandra:
        condition: service_healthy
    volumes:
      - *scripts
      - keys:/keys
      - cassandra-2-data:/var/lib/cassandra
    profiles: [cluster]

  cassandra-3:
    <<: *node
    depends_on:
      cassandra-2:
        condition: service_healthy
    volumes:
      - *scripts
      - keys:/keys
      - cassandra-3-data:/var/lib/cassandra
    profiles: [cluster]

  mutstore:
    build: .
    image: mutstore:local
    depends_on:
      cassandra:
        condition: service_healthy
    environment:
      <<: *store
    user: "${MUTSTORE_USER:-1000:1000}" # who owns the files it writes
    volumes:
      - "${MUTSTORE_DATA:-.}:/data"
      - keys:/keys:ro
    profiles: [commands] # for `run`; `up` passes over it

  explorer:
    build: .
    image: mutstore:local
    # A published port reaches a container only on its outer address, where the explorer demands a token.
    command: ["serve", "--host", "0.0.0.0", "--no-worker"]
    init: true
    restart: unless-stopped
    depends_on:
      cassandra:
        condition: service_healthy
    environment:
      <<: *store
      MUTSTORE_CACHE: /home/mutstore/cache
    ports:
      - "127.0.0.1:8000:8000"
    volumes:
      - explorer-index:/home/mutstore # a new volume takes this folder's owner
      - keys:/keys:ro
    healthcheck:
      test: ["CMD", "python", "-c", "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 15s
      timeout: 10s
      start_period: 5m

  worker: # for more: docker compose up --detach --scale worker=3
    build: .
    image: mutstore:local
    command: ["worker"]
    init: true
    restart: unless-stopped
    depends_on:
      cassandra:
        condition: service_healthy
    environment:
      <<: *store
    volumes:
      - keys:/keys:ro

volumes:
  cassandra-data:
  cassandra-2-data:
  cassandra-3-data:
  explorer-index:
  keys:
