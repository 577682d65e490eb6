"""An ordinary Python program with the Pyroscope SDK. Its argument is the server's URL, and TOKEN
holds its token, if it needs one."""

import os
import sys
import time

import pyroscope


def hot_function():
    total = 0
    for i in range(1_000_000):
        total += i * i
    return total


def hold_memory():
    return [bytes(4 << 20) for _ in range(16)]


token = os.environ.get("TOKEN", "")
pyroscope.configure(
    application_name="python-app",
    server_address=sys.argv[1],
    tags={"env": "test"},
    upload_interval=1,
    mem_enabled=True,
    basic_auth_username="python-app" if token else "",
    basic_auth_password=token,
)
held = hold_memory()
end = time.monotonic() + 600
while time.monotonic() < end:
    with pyroscope.tag_wrapper({"route": "checkout"}):
        hot_function()
    time.sleep(0.05)
