#!/bin/sh
# Makes whatever is missing of the stack's secrets and its bucket.
set -eu
umask 077

random() {
    head -c 20 /dev/urandom | od -An -tx1 | tr -d ' \n'
}

cd /secrets
for name in cluster-secret minio-user minio-password; do
    [ -s $name ] || random >$name
done
printf '[default]\naws_access_key_id = %s\naws_secret_access_key = %s\n' \
    "$(cat minio-user)" "$(cat minio-password)" >aws-credentials

# On one drive, MinIO takes each folder for a bucket.
mkdir -p /data/profiles
chown 65534:65534 /secrets/* /data /data/profiles
