"""`flarestack admin backup` and `restore`, and copying the bucket."""

import shutil
import subprocess

from harness.deployments import Bucket, Cluster, Serve
from harness.faults import FaultProxy
from harness.processes import wait_for
from harness.storage import (
    NO_COMPACTION,
    admin,
    all_stacks,
    blocks,
    noon,
    push_at,
    segments,
    why_not_ready,
)
from harness.tools import clean_environment, executable


def lose_the_index(serve):
    serve.kill()
    shutil.rmtree(serve.data_dir)
    serve.start(wait=False)
    wait_for(lambda: "the metastore is empty" in why_not_ready(serve))


def test_a_restore_catches_up_with_all_that_happened_since(launch, minio, tmp_path):
    proxy = launch(FaultProxy, minio.address)
    serve = launch(Serve, *NO_COMPACTION, bucket=minio.bucket(via=proxy.address))
    for day in range(1, 6):
        push_at(serve.client, noon(day), {f"day{day}": day}, f"service{day}")
    serve.settle()
    push_at(serve.client, noon(1), {"segment": 1}, "service1")
    assert "6 objects" in serve.cli("admin", "backup", tmp_path / "backup").stdout

    serve.cli("admin", "delete", '--selector={service_name="service2"}', "--from=1", "--to=now")
    serve.settle()
    push_at(serve.client, noon(3), {"later": 1})
    expected = all_stacks(serve.client)
    assert expected == {"day1": 1, "segment": 1, "day3": 3, "day4": 4, "day5": 5, "later": 1}
    index = serve.cli("admin", "inspect", "--objects", "--output=json").stdout

    lose_the_index(serve)
    proxy.requests.clear()
    assert "3 of the backup's 6" in serve.cli("admin", "restore", tmp_path / "backup").stdout
    assert len({path for _, path, _ in proxy.requests if "/blocks/" in path}) == 1
    assert serve.cli("admin", "inspect", "--objects", "--output=json").stdout == index
    assert all_stacks(serve.client) == expected
    assert not admin(serve, "verify").get("problems")


def test_a_restore_does_not_bring_back_what_a_block_of_the_backup_replaced(launch, tmp_path):
    serve = launch(Serve, "--compaction-delay=0", "--delete-delay=1h")
    push_at(serve.client, noon(1), {"main": 1})

    def index():
        return serve.cli("admin", "inspect", "--objects").stdout

    wait_for(lambda: "/blocks/" in index(), "compaction")
    assert serve.stop() == 0 and segments(serve)
    serve.command.append("--compaction-concurrency=0")
    serve.start()
    serve.cli("admin", "backup", tmp_path / "backup")
    before = index()
    assert "1 had been replaced" in serve.cli("admin", "restore", tmp_path / "backup").stdout
    assert index() == before


def test_three_empty_replicas_take_a_backup_through_a_pipe(launch):
    cluster = launch(Cluster)
    push_at(cluster.client, noon(1), {"main": 1})
    cluster.settle()
    program = [executable("flarestack"), "admin"]
    env = clean_environment({"FLARESTACK_URL": cluster.url})
    backup = subprocess.run([*program, "backup", "-"], env=env, capture_output=True, check=True)
    for number, replica in enumerate(cluster.metastores, 1):
        replica.kill()
        shutil.rmtree(cluster.folder / f"metastore-{number}")
    for replica in cluster.metastores:
        replica.start(wait=False)
    subprocess.run([*program, "restore", "-"], env=env, input=backup.stdout, check=True)
    assert all_stacks(cluster.client) == {"main": 1}


def test_a_backup_that_is_damaged_or_another_clusters_changes_nothing(launch, serve, tmp_path):
    path = tmp_path / "backup"
    push_at(serve.client, noon(1), {"main": 1})
    serve.cli("admin", "backup", path)
    good = path.read_bytes()
    launch(Serve).cli("admin", "backup", path)
    for content, message in [
        (path.read_bytes(), "the backup is of cluster"),
        (b"", "not a backup"),
        (good[:-1], "damaged or cut short"),
        (good.replace(b"segments/", b"segmentz/"), "damaged or cut short"),
    ]:
        path.write_bytes(content)
        result = serve.cli("admin", "restore", path, check=False)
        assert result.returncode == 1 and message in result.stderr
    assert "rebuilding" not in serve.log()


def test_a_backup_that_fails_leaves_the_previous_one(serve, tmp_path):
    serve.cli("admin", "backup", tmp_path / "backup")
    before = (tmp_path / "backup").read_bytes()
    assert "not a plain file" in serve.cli("admin", "backup", tmp_path, check=False).stderr
    serve.stop()
    assert serve.cli("admin", "backup", tmp_path / "backup", check=False).returncode == 1
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("backup", before)]


def test_a_bucket_copied_while_no_worker_runs_is_whole(launch, tmp_path):
    cluster = launch(Cluster, metastores=1, flags={"metastore": ["--compaction-delay=0"]})
    push_at(cluster.client, noon(1), {"block": 1})
    cluster.settle()
    assert cluster.worker.stop() == 0 and blocks(cluster)
    push_at(cluster.client, noon(1), {"segment": 1})
    shutil.copytree(cluster.bucket_dir, tmp_path / "copy")

    copy = Serve(tmp_path, bucket=Bucket(f"file://{tmp_path}/copy"))
    try:
        copy.start(wait=False)
        wait_for(lambda: "admin rebuild" in why_not_ready(copy))
        copy.cli("admin", "rebuild")
        assert all_stacks(copy.client) == {"block": 1, "segment": 1}
    finally:
        copy.close()
