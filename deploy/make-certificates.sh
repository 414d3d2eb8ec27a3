#!/bin/sh
# Write a private authority and one certificate for a Dask cluster into the folder $1.
# Dask checks only the authority, whose key is thrown away so that it signs nothing else.
set -eu
umask 077
cd "${1:?Give the folder to write to.}"
new_key="-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
# shellcheck disable=SC2086
openssl req -x509 $new_key -days 1825 -subj /CN=n3c-dask-authority \
    -addext keyUsage=critical,keyCertSign -keyout dask-ca.key -out dask-ca.pem
printf 'basicConstraints=CA:false\nauthorityKeyIdentifier=keyid\n' > dask.extensions
# shellcheck disable=SC2086
openssl req $new_key -subj /CN=n3c-dask -keyout dask.key |
    openssl x509 -req -days 1825 -set_serial 1 -CA dask-ca.pem -CAkey dask-ca.key \
        -extfile dask.extensions -out dask.pem
rm dask-ca.key dask.extensions
