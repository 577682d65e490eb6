"""What the Helm chart renders and refuses. tests/e2e/deploy installs it."""

import json
import re
import subprocess

import pytest
import yaml

from harness import chart
from harness.deployments import Serve
from harness.processes import free_address
from harness.tools import ROOT, clean_environment, executable, require

S3 = {"mode": "microservices", "bucket": {"url": "s3://profiles"}}
WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet")


@pytest.fixture(scope="module")
def teams():
    return chart.render(yaml.safe_load(chart.TEAMS.read_text()))


def pods_of(objects):
    found = [o["spec"]["template"] for (kind, _, _), o in objects.items() if kind in WORKLOADS]
    return {pod["spec"]["containers"][0]["name"]: pod for pod in found}


def container_of(objects, name):
    return pods_of(objects)[name]["spec"]["containers"][0]


@pytest.mark.parametrize("flags", [[], [f"--values={chart.TEAMS}"]])
def test_it_passes_lint(flags):
    command = [require("helm", chart.HINT), "lint", "--strict", chart.CHART, *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_it_has_the_products_version():
    version = subprocess.check_output([executable("flarestack"), "--version"], text=True).split()[1]
    assert yaml.safe_load((chart.CHART / "Chart.yaml").read_text())["appVersion"] == version


def tenant(**settings):
    return {"tenants": [{"name": "a"} | settings]}


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"mode": "cluster"}, "mode"),
        ({"retension": "30d"}, "retension"),
        ({"retention": 30}, "retention"),
        ({"mode": "microservices"}, "bucket"),
        ({"bucket": {"url": "s3://key:secret@name"}}, "url"),
        ({"metastore": {"replicas": 4}}, "replicas"),
        ({"distributor": {"replica": 3}}, "replica"),
        ({"single": {"replicas": 2}}, "replicas"),
        ({"single": {"resources": {"limits": {"memory": "512m"}}}}, "memory"),
        ({"single": {"resources": {"limits": {"memory": "128Mi"}}}}, "at least 160Mi"),
        ({"ingress": {"enabled": True}}, "host"),
        ({"scraper": {"kind": "Job"}}, "kind"),
        ({"agent": {"enabled": True, "createNamespace": True}}, "agent.namespace"),
        (S3 | {"gateway": {"autoscaling": {"enabled": True, "minReplicas": 9}}}, "minReplicas"),
        ({"tenants": [{"name": "a|b"}]}, "name"),
        ({"tenants": [{"name": "a"}, {"name": "a"}]}, "listed twice"),
        ({"tenants": [{"name": n, "namespaces": ["x"]} for n in "ab"]}, "both a and b"),
        (tenant(limits={"ingestion_rate": 1}), "ingestion_rate"),
        (tenant(token="in the clear"), "token"),
        (tenant(namespaces=[".*"]), "namespaces"),
        (tenant(grafanaDataSource=True), "read token"),
        (tenant(tokenSecret={"name": "s"}) | {"auth": {"enabled": False}}, "auth.enabled"),
        (tenant(recordedMetrics=True), "read token"),
        (tenant(limits={"recording_rules": [{"metric_name": "a", "matchers": ["{}"]}]}), "metric"),
        ({"regressions": {"webhook": {"url": "http://user:secret@hook"}}}, "url"),
        ({"regressions": {"interval": "0s", "webhook": {"url": "http://hook"}}}, "interval"),
        ({"regressions": {"prometheus": {"requestCounter": "requests"}}}, "needs a url"),
        (tenant() | {"regressions": {"prometheus": {"url": "http://a"}}}, "prometheus.tenants"),
        ({"cost": {"coreHour": "$1"}}, "coreHour"),
        ({"agent": {"runtimes": ["java"]}}, "runtimes"),
        (tenant() | {"defaultTenant": "b"}, "defaultTenant"),
        (tenant() | {"scraper": {"namespaces": ["x"]}}, "no tenant's"),
    ],
)
def test_a_mistake_is_refused_by_name(values, named):
    done = chart.template(values)
    assert done.returncode != 0 and named in done.stderr.partition("Error:")[2]


def test_the_schema_knows_every_limit():
    table = (ROOT / "common/service/tenant_limits.c").read_text()
    schema = json.loads((chart.CHART / "values.schema.json").read_text())
    assert set(schema["definitions"]["limits"]["properties"]) == set(
        re.findall(r'^    \{"(\w+)", load_\w+,', table, re.MULTILINE)
    ), "give the limit its line in deploy/helm/flarestack/values.schema.json"


def test_the_schema_knows_every_runtime():
    schema = json.loads((chart.CHART / "values.schema.json").read_text())
    listed = schema["properties"]["agent"]["properties"]["runtimes"]["items"]["enum"]
    folders = {folder.name for folder in ROOT.glob("bpf-agent/runtimes/*") if folder.is_dir()}
    assert set(listed) == folders - {"off_cpu"} | {"all", "none"}, "run `make reference`"


def test_the_gateway_knows_every_route_of_the_distributor():
    sources = [*ROOT.glob("services/distributor/*.c"), ROOT / "common/formats/otlp.h"]
    text = "".join(path.read_text() for path in sources).replace("\\\n", "")
    macros = dict(re.findall(r'#define (\w+)\s+(".*")', text))
    rows = re.findall(r'\{ROUTE_\w+\((?:"[A-Z, ]+", )?([^,)]+)', text)
    expanded = [re.sub(r"\b[A-Z_]{5,}\b", lambda word: macros[word[0]], row) for row in rows]
    listed = (chart.CHART / "files/write-paths.txt").read_text().splitlines()[1:]
    assert listed == sorted("".join(re.findall(r'"(.*?)"', row)) for row in expanded)


@pytest.mark.parametrize("mode", ["single", "microservices"])
def test_every_flag_is_one_that_its_executable_has(mode):
    values = yaml.safe_load(chart.TEAMS.read_text()) | {"mode": mode, "defaultTenant": "red"}
    objects = chart.render(values)
    for name in pods_of(objects).keys() - {"gateway"}:
        program = ["flarestack", "serve"] if name == "single" else [f"flarestack-{name}"]
        usage = subprocess.check_output([executable(program[0]), *program[1:], "--help"], text=True)
        flags = {word.partition("=")[0] for word in container_of(objects, name)["args"]}
        assert flags <= set(re.findall(r"^  (--[\w-]+)", usage, re.MULTILINE)), name


def test_the_server_takes_every_setting_for_findings(launch):
    """Both addresses are on loopback, and no call is due: nothing is stored."""
    nobody = f"http://{free_address()}"
    counter = 'requests_total{job="$service"}'
    values = tenant() | {
        "regressions": {
            "interval": "1h",
            "minIncrease": "1%",
            "versionLabels": ["release", "build"],
            "webhook": {"url": nobody, "format": "json"},
            "prometheus": {"url": nobody, "tenants": "team", "requestCounter": counter},
        },
        "cost": {"coreHour": "0.04", "gibHour": 1e-5, "currency": "€", "ownCode": r"^main\.|'\""},
        "instanceLabels": ["pod", "shard"],
        "traceUrl": "https://traces.example.com/{trace_id}",
    }
    usual = container_of(chart.render(tenant()), "single")["args"]
    flags = [a for a in container_of(chart.render(values), "single")["args"] if a not in usual]
    assert len(flags) == 14 and f"--request-counter={counter}" in flags
    client = launch(Serve, "--multitenancy", *flags).client.as_tenant("a")
    assert values["traceUrl"] in client.get("/ui/config.json").check().text
    assert chart.prices(client) == {"coreHour": 0.04, "gibHour": 1e-5, "currency": "€"}

    apart = chart.render(values | S3)
    assert set(flags) <= set(container_of(apart, "query-frontend")["args"])
    assert "--instance-labels=pod,shard" in container_of(apart, "compaction-worker")["args"]


@pytest.mark.parametrize(
    ("limit", "flag"),
    [("1Gi", "819MiB"), ("1.5Gi", "1228MiB"), ("2G", "1525MiB"), ("160Mi", "128MiB")],
)
def test_the_memory_limit_follows_the_pods(limit, flag):
    objects = chart.render({"single": {"resources": {"limits": {"memory": limit}}}})
    assert f"--memory-limit={flag}" in container_of(objects, "single")["args"]


def test_the_server_reads_the_tenants_files(launch, tmp_path):
    tenants = [
        {"name": "007", "limits": {"max_profile_size_bytes": 100_000_000}, "retention": 0},
        {"name": "true", "limits": {"max_label_value_length": 20}},
    ]
    for settings in tenants:
        settings["tokenSecret"] = {"name": "s", "keys": {"admin": "k"}}
    objects = chart.render({"tenants": tenants})
    for name, text in objects["ConfigMap", "here", "flarestack-config"]["data"].items():
        (tmp_path / name).write_text(text)
    (access,) = (v for v in pods_of(objects)["single"]["spec"]["volumes"] if v["name"] == "access")
    for source in access["projected"]["sources"][1:]:
        for item in source["secret"]["items"]:
            (tmp_path / item["path"]).write_text(item["path"] * 2)
    files = [f"--overrides-file={tmp_path}/overrides.yaml", f"--tokens-file={tmp_path}/tokens.yaml"]
    client = launch(Serve, "--multitenancy", *files).client
    long = {"a": 1}, "app", {"note": "x" * 21}
    assert client.as_tenant("007", "tenant-007-admin" * 2).push(*long).status == 200
    assert client.as_tenant("true", "tenant-true-admin" * 2).push(*long).status == 400
    assert client.as_tenant("true", "tenant-007-admin" * 2).push(*long).status == 403


@pytest.mark.parametrize(
    ("values", "roles"),
    [
        ({}, {("ClusterRole", None)}),
        ({"scraper": {"kind": "DaemonSet", "namespaces": ["x"]}}, {("Role", "x")}),
        (tenant(namespaces=["x", "y"]), {("Role", "x"), ("Role", "y")}),
        (tenant(namespaces=["x"]) | {"defaultTenant": "a"}, {("ClusterRole", None)}),
        (tenant(), set()),
    ],
)
def test_the_scraper_may_look_only_where_it_scrapes(values, roles, tmp_path):
    objects = chart.render(values)
    assert {(kind, where) for kind, where, _ in objects if kind.endswith("Role")} == roles
    jobs = objects["ConfigMap", "here", "flarestack-scraper"]["data"]["jobs.yaml"]
    (tmp_path / "jobs.yaml").write_text(jobs)
    command = [executable("flarestack-scraper"), "--check-config", "--scrape-config=jobs.yaml"]
    subprocess.run(command, cwd=tmp_path, env=clean_environment({"K8S_NODE_NAME": "n"}), check=True)


def test_policies_admit_only_callers(teams):
    policies = [found for (kind, _, _), found in teams.items() if kind == "NetworkPolicy"]
    labels = {name: pod["metadata"]["labels"] for name, pod in pods_of(teams).items()}
    reached = {name for name in labels if chart.admits(policies, labels[name], "http", {})}
    assert reached == {"gateway"}
    assert chart.admits(policies, labels["metastore"], "http", labels["query-backend"])
    assert not chart.admits(policies, labels["metastore"], "raft", labels["query-backend"])
    assert not chart.admits(policies, labels["metastore"], "http", labels["scraper"])


def test_an_autoscaler_owns_its_number_of_replicas(teams):
    scaler = teams["HorizontalPodAutoscaler", "here", "flarestack-query-backend"]
    scaled = teams["Deployment", "here", scaler["spec"]["scaleTargetRef"]["name"]]
    assert "replicas" not in scaled["spec"]


def test_monitoring_is_the_projects_own(teams):
    folder = ROOT / "deploy/monitoring"
    rules = teams["PrometheusRule", "here", "flarestack"]["spec"]
    assert rules == yaml.safe_load((folder / "alerts.yaml").read_text())
    (dashboard,) = teams["ConfigMap", "here", "flarestack-dashboard"]["data"].values()
    assert dashboard == (folder / "dashboard.json").read_text()


def test_a_data_source_names_its_token_and_holds_none(teams):
    (text,) = teams["ConfigMap", "here", "flarestack-data-sources"]["data"].values()
    (source,) = yaml.safe_load(text)["datasources"]
    assert source["url"] == "http://flarestack.here.svc.cluster.local:4040"
    assert list(source["secureJsonData"].values()) == ["red", "Bearer ${FLARESTACK_TOKEN_RED}"]


def test_with_a_secret_of_the_users_it_renders_the_same_each_time():
    values = S3 | {"internalSecret": {"existingSecret": "mine"}}
    objects = chart.render(values)
    assert objects == chart.render(values) and "Secret" not in {kind for kind, _, _ in objects}


def test_long_release_names_fit_and_stay_apart():
    first, second = ({key[2] for key in chart.render(S3, "r" * 52 + end)} for end in "ab")
    assert not first & second and max(len(name) for name in first if ":" not in name) <= 63
