"""/ready and SIGTERM in every role."""

import signal
from concurrent.futures import ThreadPoolExecutor

from harness import faults
from harness.deployments import Cluster
from harness.faults import FaultProxy
from harness.operating import pushing_without_retries, set_flag
from harness.processes import wait_for
from harness.storage import why_not_ready


def wait_for_reason(process, words):
    wait_for(lambda: words in why_not_ready(process), f"{process.log_path.stem} to say {words}")
    assert process.metric("flarestack_ready") == 0


def test_every_role_names_a_metastore_without_a_leader_and_recovers_while_idle(launch):
    cluster = launch(Cluster)
    for replica in cluster.metastores[1:]:
        replica.kill()
    wait_for_reason(cluster.metastores[0], "no leader")
    for process in cluster.processes[3:]:
        wait_for_reason(process, "leader" if process is not cluster.worker else "metastore")
    said = cluster.cli("ready", check=False)
    assert (said.returncode, said.stdout) == (1, "") and "leader" in said.stderr
    cluster.metastores[1].start()
    for process in cluster.processes[3:]:
        process.wait_ready()
    assert cluster.cli("ready").stdout == "ready\n"


def test_a_refusing_bucket_is_named_all_the_way_to_the_front(launch, minio):
    proxy = launch(FaultProxy, minio.address)
    cluster = launch(Cluster, minio.bucket(via=proxy.address), metastores=1)
    proxy.inject(faults.s3_error(403, "AccessDenied"))
    for process in cluster.processes[1:]:
        wait_for_reason(process, "AccessDenied")
    assert "--segment-writers" in why_not_ready(cluster.distributor)
    assert "--query-backends" in why_not_ready(cluster.frontend)
    proxy.heal()
    cluster.wait_ready()


def test_one_peer_is_enough_and_another_bucket_is_not(launch, tmp_path):
    cluster = launch(Cluster, metastores=1, writers=2, backends=2)
    for process in cluster.writers[0], cluster.backends[0], cluster.distributor, cluster.frontend:
        process.kill()
    cluster.distributor.start()
    cluster.frontend.start()

    set_flag(cluster.backends[0], "--bucket", f"file://{tmp_path}")
    wait_for_reason(cluster.backends[0].start(wait=False), "check --bucket")


def test_sigterm_in_turn_to_each_inner_role_fails_no_push_and_no_query(launch):
    flags = {"distributor": ["--write-timeout=2m"], "metastore": ["--compaction-delay=0"]}
    cluster = launch(Cluster, writers=2, backends=2, flags=flags)
    with pushing_without_retries(cluster.client) as wait_for_pushes, ThreadPoolExecutor() as pool:
        for process in cluster.processes[:-2]:
            queries = [pool.submit(cluster.client.total) for _ in range(3)]
            assert process.stop() == 0
            assert "cancelling" not in process.log()
            wait_for_pushes()
            process.start()
            assert all(query.result() for query in queries)


def test_the_outer_roles_say_so_and_finish_what_they_hold(launch):
    patient = ["--shutdown-timeout=2m", "--shutdown-delay=1h"]
    flags = {"distributor": [*patient, "--write-timeout=2m"], "query-frontend": patient}
    cluster = launch(Cluster, metastores=1, flags=flags)
    cluster.client.push({"main": 1}).check()
    for front, behind, work in [
        (cluster.distributor, cluster.writers[0], lambda: cluster.client.push({"main": 1}).check()),
        (cluster.frontend, cluster.backends[0], cluster.client.total),
    ]:
        front.signal(signal.SIGTERM)
        wait_for(lambda f=front: "shutting down" in why_not_ready(f))
        behind.signal(signal.SIGSTOP)
        used = {
            "name": "flarestack_memory_used_bytes",
            "part": front.command[0].split("stack-")[-1],
        }
        idle = front.metric(**used)
        with ThreadPoolExecutor() as pool:
            held = pool.submit(work)
            wait_for(lambda f=front, u=used, i=idle: f.metric(**u) > i, "the request to arrive")
            front.signal(signal.SIGTERM)  # Ends the delay, and closes the port.
            wait_for(lambda f=front: not why_not_ready(f), "it to stop listening")
            behind.signal(signal.SIGCONT)
            assert held.result()
        assert front.popen.wait(60) == 0
