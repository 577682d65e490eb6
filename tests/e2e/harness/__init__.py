"""What end-to-end tests share. conftest.py turns it into fixtures.

processes    start, kill and restart executables; wait_for(); free_port()
deployments  Serve, Cluster and Minio
client       pushes and queries over HTTP; flame graphs as stacks
faults       a proxy that makes a real server misbehave
bucket_calls the bucket interface, for its conformance suite
pprof        a small pprof writer and reader, independent of the product's
wire         protobuf by field number
corpus       real profiles and their right answers
tools        outside programs, and skipping when they are absent
"""
