"""A real Grafana Alloy scrapes a Go service and writes to Flarestack."""

from string import Template

from harness import pprof, sdks
from harness.processes import free_address, wait_for
from harness.scraping import ALLOC_SPACE, GOROUTINES, GoService, allocated_mebibytes, through
from harness.tools import require

CONFIG = Template("""
pyroscope.scrape "shop" {
  targets         = [{"__address__" = "$target", "service_name" = "shop", "version" = "1.4.2"}]
  forward_to      = [pyroscope.write.flarestack.receiver]
  job_name        = "go"
  scrape_interval = "3s"
  scrape_timeout  = "100s"

  delta_profiling_duration = "2s"
}

pyroscope.write "flarestack" {
  endpoint {
    url            = "$url"
    remote_timeout = "100s"
  }
  external_labels = {"env" = "test"}
}
""")

FUNCTION_IN_TYPE = {
    pprof.CPU: "main.spin",
    "process_cpu:samples:count:cpu:nanoseconds": "main.spin",
    "memory:alloc_objects:count:space:bytes": "main.allocate",
    ALLOC_SPACE: "main.allocate",
    "memory:inuse_objects:count:space:bytes": "main.allocate",
    pprof.INUSE_SPACE: "main.allocate",
    "mutex:contentions:count:contentions:count": "main.contend",
    "mutex:delay:nanoseconds:contentions:count": "main.contend",
    "block:contentions:count:contentions:count": "main.contend",
    "block:delay:nanoseconds:contentions:count": "main.contend",
    GOROUTINES: "main.main",
}


def test_alloy(launch, serve, tmp_path):
    command = [require("alloy", "set ALLOY to a Grafana Alloy"), "run", "--disable-reporting"]
    command += ["--server.http.listen-addr", free_address(), "--storage.path", tmp_path / "alloy"]
    client, selector = serve.client, '{service_name="shop", version="1.4.2", env="test"}'
    service = launch(GoService)
    service.work(mebibytes=50)  # Before Alloy's baseline, so never counted.
    config = tmp_path / "config.alloy"
    config.write_text(CONFIG.substitute(target=service.address, url=serve.url))
    alloy = launch(sdks.Program, [*command, config])

    def has_baselines():
        assert alloy.running, alloy.log()
        return {type.partition(":")[0] for type in client.profile_types()} >= {"memory", "block"}

    wait_for(has_baselines, "Alloy's first differences")
    own = service.work(mebibytes=20, milliseconds=600, recorded=True)

    for type, function in FUNCTION_IN_TYPE.items():
        sdks.wait_for_function(client, selector, type, function)
    assert set(client.profile_types()) == set(FUNCTION_IN_TYPE)

    sdks.wait_for_function(client, selector, pprof.CPU, "main.spin", 0.85 * own["cpu_ns"])
    assert through(client, "main.spin", pprof.CPU, selector) < 1.15 * own["cpu_ns"]
    assert sdks.self_values(client.stacks(selector)).most_common(1)[0][0] == "main.spin"

    # Later scrapes of the same cumulative counts must add nothing.
    wanted = service.recordings() + 2
    wait_for(lambda: service.recordings() >= wanted, "two more scrapes")
    wait_for(lambda: allocated_mebibytes(client, selector) >= 20, "the allocations")
    assert allocated_mebibytes(client, selector) == 20

    assert client.label_values("instance") == [service.address]
    assert client.label_values("job") == ["go"]
    assert "level=error" not in alloy.log()
    assert alloy.stop() == 0
