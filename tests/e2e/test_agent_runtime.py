"""The interface for language runtimes, through the pretend interpreter of tests/agent/toy."""

import subprocess

from harness.agent import Attached, Recording, waiting, workload

INTERLEAVED = ";main;toy;outer;toy_builtin;inner;toy_leaf;"


def profile(folder, *flags, version=1):
    script = 'echo waiting; read -r line; exec "$@"'
    with waiting("sh", "-c", script, "sh", workload("cases-plain"), "toy", 0.3, version) as process:
        agent = Attached(
            folder, "--pid", process.pid, *flags, program=workload("toy-agent")
        ).start()
        process.stdin.write(b"\n")
        process.stdin.flush()
        assert process.stdout.readline() == b"waiting\n"
        return agent.finish()


def test_its_frames_stand_between_the_native_ones_with_labels_and_a_span(tmp_path):
    taken = profile(tmp_path)
    assert taken.share(INTERLEAVED) > 0.5
    assert taken.share(r"^\[cut\]") < 0.01
    labelled = taken.only(thread="cases-plain", span_id="0102030405060708")
    assert labelled.time_ns(INTERLEAVED) == taken.time_ns(INTERLEAVED)
    assert not list(tmp_path.glob("*.off-cpu.pb.gz"))


def test_an_unknown_version_shows_native_frames_and_one_warning(tmp_path):
    taken = profile(tmp_path, version=2)
    assert taken.share(";toy_evaluate;toy_builtin;toy_evaluate;toy_leaf;") > 0.8
    assert taken.log.count("version 2 is unknown") == 1


def test_it_can_be_switched_off(tmp_path):
    assert profile(tmp_path, "--runtimes", "none").time_ns("outer") == 0


def test_a_source_takes_weighted_samples_of_the_target_alone(tmp_path):
    with subprocess.Popen([workload("cases-plain"), "toy", "0.2", "1"], stdin=subprocess.DEVNULL):
        taken = profile(tmp_path, "--toy-traces")
    waited = Recording(str(taken.path).replace(".pb.gz", ".off-cpu.pb.gz"))
    assert waited.profile.types == [("off_cpu", "nanoseconds")]
    assert waited.time_ns("toy_leaf;getppid") == waited.total_ns == 20_000_000
