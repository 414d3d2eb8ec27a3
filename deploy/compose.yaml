# A whole centre on one host. Run ./make-secrets.sh first; docs/operations.md has the rest.
name: n3c

x-image: &image
  build: {context: .., dockerfile: deploy/Dockerfile}
  init: true
  restart: unless-stopped

x-dask-tls: &dask-tls
  DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
  DASK_DISTRIBUTED__COMM__TLS__CA_FILE: /run/secrets/dask-ca.pem
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: /run/secrets/dask.pem
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY: /run/secrets/dask.key
  DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: /run/secrets/dask.pem
  DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY: /run/secrets/dask.key

x-dagster: &dagster
  <<: *image
  volumes: [project:/project, lake:/lake]
  environment:
    N3C_LAKE__LOCATION: /lake
    N3C_DAGSTER_POSTGRES_URL_FILE: /run/secrets/dagster_postgres_url
    N3C_CLUSTER__SCHEDULER: tls://dask-scheduler:8786
    N3C_CLUSTER__CA_FILE: /run/secrets/dask-ca.pem
    N3C_CLUSTER__CERTIFICATE_FILE: /run/secrets/dask.pem
    N3C_CLUSTER__KEY_FILE: /run/secrets/dask.key
    N3C_DROP__LOCATION: sftp://centre@sftp/
    N3C_DROP__KEY_FILE: /run/secrets/sftp_key
    N3C_DROP__KNOWN_HOSTS: /run/secrets/known_hosts
    N3C_BIOMARKERS__DROP_FOLDER: biomarkers/incoming
    N3C_BIOMARKERS__MONGODB_URL: mongodb://n3c@mongodb:27017/?authSource=admin
    N3C_MONGODB_PASSWORD_FILE: /run/secrets/mongodb_password
    N3C_SEARCH__URL: http://elasticsearch:9200
    N3C_SEARCH__USERNAME: elastic
    N3C_SEARCH_PASSWORD_FILE: /run/secrets/search_password
  secrets:
    - dagster_postgres_url
    - dask-ca.pem
    - dask.key
    - dask.pem
    - known_hosts
    - mongodb_password
    - search_password
    - sftp_key
  depends_on:
    init: {condition: service_completed_successfully}
    postgres: {condition: service_healthy}

services:
  init:
    <<: *image
    restart: "no"
    command: [sh, -c, "test -f n3c.toml || n3c init ."]
    volumes: [project:/project]

  webserver:
    <<: *dagster
    command: [n3c, up, --only, webserver, --host, 0.0.0.0]
    # The UI has no login, so only a proxy on this host may reach it.
    ports: ["127.0.0.1:3000:3000"]

  daemon:
    <<: *dagster
    command: [n3c, up, --only, daemon]
    networks: [default, uploads]

  dask-scheduler:
    <<: *image
    command:
      [dask, scheduler, --protocol, tls, --host, dask-scheduler, --port, "8786",
       --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    environment: *dask-tls
    secrets: [dask-ca.pem, dask.key, dask.pem]

  dask-worker:
    <<: *image
    command:
      [dask, worker, "tls://dask-scheduler:8786", --nthreads, "1", --memory-limit, 8GB,
       --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    environment: *dask-tls
    secrets: [dask-ca.pem, dask.key, dask.pem]
    volumes: [lake:/lake]
    depends_on: [dask-scheduler]
    scale: 2

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: dagster
      POSTGRES_PASSWORD_FILE: /run/secrets/postgres_password
    secrets: [postgres_password]
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, dagster]
      interval: 5s
      retries: 24

  mongodb:
    image: mongo:8.0
    restart: unless-stopped
    environment:
      MONGO_INITDB_ROOT_USERNAME: n3c
      MONGO_INITDB_ROOT_PASSWORD_FILE: /run/secrets/mongodb_password
    secrets: [mongodb_password]
    volumes: [mongodb:/data/db]

  elasticsearch:
    image: elasticsearch:9.1.0
    restart: unless-stopped
    # ELASTIC_PASSWORD_FILE would refuse a file that belongs to the host's user.
    command:
      - bash
      - -c
      - ELASTIC_PASSWORD=$$(cat /run/secrets/search_password) exec /usr/local/bin/docker-entrypoint.sh eswrapper
    environment:
      discovery.type: single-node
      xpack.security.enabled: "true"
      xpack.security.http.ssl.enabled: "false"
      ES_JAVA_OPTS: -Xms2g -Xmx2g
    secrets: [search_password]
    volumes: [elasticsearch:/usr/share/elasticsearch/data]
    ports: ["127.0.0.1:9200:9200"]

  sftp:
    build: sftp
    init: true
    restart: unless-stopped
    secrets: [sftp_host_key, sftp_key.pub]
    volumes: [drop:/srv/drop, ./senders:/etc/senders:ro]
    # Hospitals reach this container, so it has no route to the UI or the databases.
    networks: [uploads]
    ports: ["${SFTP_ADDRESS:-127.0.0.1}:2222:22"]

networks:
  uploads:

volumes:
  drop:
  elasticsearch:
  lake:
  mongodb:
  postgres:
  project:

secrets:
  dagster_postgres_url: {file: secrets/dagster_postgres_url}
  dask-ca.pem: {file: secrets/dask-ca.pem}
  dask.key: {file: secrets/dask.key}
  dask.pem: {file: secrets/dask.pem}
  known_hosts: {file: secrets/known_hosts}
  mongodb_password: {file: secrets/mongodb_password}
  postgres_password: {file: secrets/postgres_password}
  search_password: {file: secrets/search_password}
  sftp_host_key: {file: secrets/sftp_host_key}
  sftp_key: {file: secrets/sftp_key}
  sftp_key.pub: {file: secrets/sftp_key.pub}
