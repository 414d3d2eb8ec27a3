#!/bin/sh
# Create the passwords, keys and certificates that compose.yaml names. Those that exist are kept.
set -eu
cd "$(dirname "$0")"
mkdir -p senders
install -d -m 700 secrets
cd secrets
for name in postgres_password mongodb_password search_password; do
    [ -s "$name" ] || openssl rand -hex 24 > "$name"
done
for name in sftp_host_key sftp_key; do
    [ -s "$name" ] || ssh-keygen -q -t ed25519 -N '' -C "$name" -f "$name"
done
[ -s dask.pem ] || ../make-certificates.sh .
[ -s dagster_postgres_url ] ||
    echo "postgresql://dagster:$(cat postgres_password)@postgres/dagster" > dagster_postgres_url
echo "sftp $(cat sftp_host_key.pub)" > known_hosts
# Each container reads its files as its own user. On the host, the folder keeps them private.
chmod 644 ./*
