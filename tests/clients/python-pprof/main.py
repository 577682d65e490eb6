"""A Python service that serves pypprof."""

import sys
import time

import mprofile
from pypprof.net_http import start_pprof_server

kept = []


def hot_function():
    if len(kept) < 20:
        kept.append(bytearray(1 << 20))
    end = time.process_time() + 0.03
    while time.process_time() < end:
        pass


mprofile.start(sample_rate=128 * 1024)
host, port = sys.argv[1].split(":")
start_pprof_server(host, int(port))
while True:
    hot_function()
    time.sleep(0.1)
