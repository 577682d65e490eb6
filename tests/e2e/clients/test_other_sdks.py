"""Unmodified programs with the real Java, Node.js and Rust SDKs."""

from harness import sdks
from harness.tools import require


def test_java(launch, serve):
    folder = sdks.built("java")
    settings = {
        "PYROSCOPE_SERVER_ADDRESS": serve.url,
        "PYROSCOPE_APPLICATION_NAME": "java-app",
        "PYROSCOPE_LABELS": "env=test",
        "PYROSCOPE_FORMAT": "jfr",
        "PYROSCOPE_PROFILER_ALLOC": "512k",
        "PYROSCOPE_UPLOAD_INTERVAL": "2s",
    }
    command = [require("java"), f"-javaagent:{folder}/agent.jar", "-cp", folder, "Main"]
    launch(sdks.Program, command, settings)
    sdks.check_cpu(serve.client, "java-app", "Main.hotFunction")
    allocated = "memory:alloc_in_new_tlab_bytes:bytes:space:bytes"
    selector = '{service_name="java-app", env="test"}'
    sdks.wait_for_function(serve.client, selector, allocated, "Main.allocate", 4 << 20)


def test_node(launch, serve):
    launch(sdks.Program, [require("node"), sdks.built("node/main.cjs"), serve.url])
    for type in ["wall:wall:nanoseconds:wall:nanoseconds", "wall:cpu:nanoseconds:wall:nanoseconds"]:
        sdks.check_cpu(serve.client, "node-app", "hotFunction", type)
    heap = "memory:inuse_space:bytes:inuse_space:bytes"
    selector = '{service_name="node-app", env="test"}'
    sdks.wait_for_function(serve.client, selector, heap, "holdMemory", 16 << 20)


def test_rust(launch, serve):
    launch(sdks.Program, [sdks.built("rust/target/debug/rust-app"), serve.url])
    sdks.check_cpu(serve.client, "rust-app", "hot_function")
