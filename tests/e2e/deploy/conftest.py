import containers
import new_machine
import pytest


@pytest.fixture(scope="session")
def images():
    """Ours, and the stand-ins by the program in them. They are built with the machine's network."""
    return {
        "flarestack": containers.flarestack(),
        "haproxy": containers.haproxy(),
        "minio": containers.minio(),
        "python": containers.python(),
    }


@pytest.fixture(scope="session")
def workstation():
    """One for all tests, since installing a compiler is most of their cost. The README's comes
    first, and checks that it is clean."""
    with new_machine.workstation() as machine:
        yield machine


@pytest.fixture(scope="module")
def own_network(images):
    with containers.own_network():
        yield
