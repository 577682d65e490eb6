"""The routes that clients may call, from the /routes of a `flarestack serve` on loopback."""

import http.client
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from reference import BIN, table


def ask(address: str) -> list[dict[str, Any]]:
    connection = http.client.HTTPConnection(address, timeout=120)
    connection.request("GET", "/routes")
    found: list[dict[str, Any]] = json.load(connection.getresponse())["routes"]
    connection.close()
    return found


def routes() -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        jobs = Path(folder, "jobs.yaml")
        jobs.write_text("scrape_configs: []\n")
        command = [str(BIN / "flarestack"), "serve", "--listen", "127.0.0.1:0"]
        command += ["--data-dir", f"{folder}/data", "--scrape-config", str(jobs)]
        env = {name: v for name, v in os.environ.items() if not name.startswith("FLARESTACK_")}
        with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as server:
            try:
                for line in server.stderr or []:
                    if found := re.search(r"http://(127\.0\.0\.1:[1-9]\d*)", line):
                        return [route for route in ask(found[1]) if route["role"] != "internal"]
            finally:
                server.kill()
    raise RuntimeError("flarestack serve did not start")


def sections() -> Iterator[str]:
    rows: dict[str, list[list[str]]] = {"Plain HTTP": []}
    for route in sorted(routes(), key=lambda route: route["path"]):
        service, _, method = route["path"][1:].partition("/")
        title, name = "Plain HTTP", f"{route['methods']} {route['path']}"
        if route["rpc"]:
            title, name = service, method
        rows.setdefault(title, []).append(
            [f"`{name}`", route["role"], route["tenants"], route["help"]]
        )
    for title, found in rows.items():
        yield from [f"## {title}", table(["Route", "Role", "Tenants", "Does"], found)]
