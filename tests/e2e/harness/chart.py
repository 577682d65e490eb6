"""The Helm chart, rendered."""

import json
import subprocess
import time

import yaml

from harness.tools import ROOT, require

CHART = ROOT / "deploy/helm/flarestack"
TEAMS = ROOT / "deploy/helm/teams-values.yaml"
HINT = "put it on PATH, or install micromamba so that `make test` can fetch it"


def defaults():
    return yaml.safe_load((CHART / "values.yaml").read_text())


def template(values, name="flarestack"):
    command = [require("helm", HINT), "template", name, CHART, "--namespace=here", "--values=-"]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def render(values, name="flarestack"):
    """The objects, by (kind, namespace, name)."""
    done = template(values, name)
    assert done.returncode == 0, done.stderr
    listed = [found for found in yaml.safe_load_all(done.stdout) if found]
    keys = [(o["kind"], o["metadata"].get("namespace"), o["metadata"]["name"]) for o in listed]
    assert len(set(keys)) == len(keys)
    return dict(zip(keys, listed, strict=True))


def prices(client):
    now = time.time_ns()
    request = {"selection": {"fromNs": now - 3600 * 10**9, "toNs": now}}
    return client.rpc("/flarestack.v1.InsightService/GetCost", request).check().json()["prices"]


def selects(selector, labels):
    return selector["matchLabels"].items() <= labels.items()


def admits(policies, labels, port, caller):
    """Whether NetworkPolicies let a pod with the labels `caller` reach a named port of another in
    its namespace."""
    applying = [p["spec"] for p in policies if selects(p["spec"]["podSelector"], labels)]
    return not applying or any(
        port in [allowed["port"] for allowed in rule["ports"]]
        and ("from" not in rule or any(_is_peer(peer, caller) for peer in rule["from"]))
        for spec in applying
        for rule in spec["ingress"] or []
    )


def _is_peer(peer, labels):
    return "podSelector" in peer and selects(peer["podSelector"], labels)
