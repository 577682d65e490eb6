"""The README's two commands on a clean Debian, with no micromamba, as a user who is not root.

README_TEST_FLAGS adds words to `make test`, to run only a part of it.
"""

import os
import re

from new_machine import CLONE, typed

from harness import client
from harness.processes import free_address, wait_for
from harness.tools import ROOT

USER = {"user": "user", "folder": "/home/user/flarestack"}


def test_a_new_user_runs_and_tests_it(workstation, tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    run_it, test_it = (line.partition("#")[0].strip() for line in blocks[0].splitlines())
    questions = [line for line in blocks[1].splitlines() if "upload" not in line]
    # The network is this machine's, for the packages, so the usual port may be taken.
    address = free_address()
    user = USER | {"env": {"LISTEN": address, "FLARESTACK_URL": f"http://{address}"}}
    log = tmp_path / "output"

    assert workstation.sh("command -v gcc node python3 micromamba", check=False) == ""
    workstation.sh(CLONE, user="user", folder="/home/user")
    with typed(workstation, run_it, log, **user) as process:

        def is_running():
            assert process.poll() is None
            return "Flarestack is running" in log.read_text()

        def answers():
            return workstation.sh("\n".join(questions), check=False, **user)

        wait_for(is_running, "the build", seconds=3600)
        assert "<html" in client.request(address, "GET", "/").check().text
        wait_for(lambda: "rank_products" in answers(), "the example's profiles")

    output = workstation.sh(f"{test_it} {os.environ.get('README_TEST_FLAGS', '')} 2>&1", **USER)
    print(output[-6000:])
    assert re.fullmatch(r"[1-9]\d* passed, 0 failed", output.splitlines()[-1])
