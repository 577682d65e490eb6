"""Every pprof file of the corpus, through `flarestack serve`."""

from harness import answers, corpus
from harness.deployments import Serve


def test_answers_survive_kills_and_compaction(launch, tmp_path):
    serve = launch(Serve, "--retention", "0", *answers.without_rewriting(tmp_path))
    entries = corpus.entries("pprof")
    assert entries

    def check_all():
        for entry in entries:
            answers.check(serve.client, entry)

    for entry in entries:
        answers.push(serve.client, entry).check()
        answers.check(serve.client, entry)
    serve.restart()
    check_all()

    serve.settle()
    assert list(serve.bucket_dir.glob("tenants/anonymous/blocks/*"))
    check_all()

    # Nothing may still depend on the segments, which are due to be deleted.
    serve.kill()
    for segment in serve.bucket_dir.glob("segments/*"):
        segment.unlink()
    serve.start()
    check_all()
