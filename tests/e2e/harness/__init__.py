"""What end-to-end tests share. conftest.py turns it into fixtures.

processes    start, kill and restart executables; wait_for(); free_port()
deployments  Serve, Cluster and Minio
client       pushes and queries over HTTP; flame graphs as stacks
access       tokens, certificates, and servers that ask for them
faults       a proxy that makes a real server misbehave
bucket_calls the bucket interface, for its conformance suite
querier      Pyroscope's trees, diffs, series and pprof messages as plain values
pprof        a small pprof writer and reader, independent of the product's
wire         protobuf by field number
protos       what proto/ declares, and whether JSON keeps to it
pins         the lists of what is released
operating    growing a cluster, its status, and pushes that never retry
storage      what is in a file bucket; admin commands; the metastore's own API
stored       a reader of stored objects, written from docs/storage-format.md
invented     profiles that use every part of that format
archives     a stopped cluster in tests/fixtures, and the answers that it must give
census       the kinds of stored thing that the code has, and those that an archive holds
specimens    small programs for real compilers, to be named
native       a native program, profiles of its addresses, and uploading its symbols
sdks         programs that use the real SDKs
scraping     the scraper, and things for it to scrape
kubernetes   a real API server
agent        the eBPF agent, and programs for it to profile
runtimes     versions of language runtimes, and the checks that they share
corpus       real profiles and their right answers
answers      the check of a server against them
tools        outside programs, and skipping when they are absent
"""
