#!/bin/sh
# Serve one account for each /etc/senders/NAME.pub, and the account `centre`, which sees them all.
set -eu
rm -rf /run/sshd/keys
install -d -m 755 /run/sshd /run/sshd/keys /srv/drop
install -m 600 /run/secrets/sftp_host_key /run/sshd/host_key
groupadd --force senders

# Accounts share one user id, so that the centre can read their files. Chroots keep them apart.
allow() {
    getent passwd "$1" > /dev/null ||
        useradd --badname --non-unique --uid 1000 --gid senders --password '*' \
            --no-create-home --home-dir / --shell /usr/sbin/nologin "$1"
    install -m 644 "$2" "/run/sshd/keys/$1"
}

folders() {
    install -d -m 755 "/srv/drop/$1"
    install -d -m 700 -o 1000 -g senders "/srv/drop/$1/incoming" "/srv/drop/$1/outgoing"
}

folders biomarkers
folders ace
install -d -m 700 -o 1000 -g senders /srv/drop/ace/dumps /srv/drop/ace/patches
for key in /etc/senders/*.pub; do
    [ -f "$key" ] || continue
    name=$(basename "$key" .pub)
    allow "$name" "$key"
    folders "$name"
done
allow centre /run/secrets/sftp_key.pub
exec /usr/sbin/sshd -D -e "$@"
