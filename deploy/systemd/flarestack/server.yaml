# The flags of `flarestack serve`: see flarestack-serve(1). After a change:
#   systemctl restart flarestack

listen: 127.0.0.1:4040
data-dir: /var/lib/flarestack
retention: 100d
memory-limit: 1GiB

# Before listening beyond loopback, require tokens:
#   sudo -u flarestack flarestack token create --tokens-file /var/lib/flarestack/tokens \
#       --tenant anonymous --role write
# tokens-file: /var/lib/flarestack/tokens

# To store on S3, put AWS_ACCESS_KEY_ID=... and AWS_SECRET_ACCESS_KEY=... in
# /etc/flarestack/server.env, which only root need read.
# bucket: s3://profiles?region=eu-west-1
