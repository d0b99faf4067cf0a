import secrets
from contextlib import ExitStack

import pytest

from tests.cluster.services import Postgres, Seaweed
from tests.doubles.launch import gateway_with_doubles, json_lines

KEY = "cluster-key"


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as running:
        yield running


@pytest.fixture(scope="session")
def seaweed():
    with Seaweed() as running:
        yield running


class Cluster(ExitStack):
    """Each host has a data folder of its own. They share a working folder only so that tests can steer them."""

    def __init__(self, folder, env):
        super().__init__()
        self.folder = folder
        self.env = env | {"COSMOS_GATEWAY_WORKER_TIMEOUT_SECONDS": "4", "COSMOS_GATEWAY_API_KEY": KEY}

    def launch(self, *flags, **options):
        own = ("--data-dir", self.folder / f"host-{secrets.token_hex(3)}")
        return gateway_with_doubles(self.folder, *own, *flags, env=self.env, timeout=90, key=KEY, **options)

    def gateway(self):
        return self.launch("--reasoner", "none", "--generator-replicas", "0")

    def worker(self, *flags):
        return self.launch("--generator-replicas", "1", *flags, role=("worker",))

    def started(self, *hosts):
        """They start at the same time, and so race to migrate."""
        for host in hosts:
            self.callback(host.stop)
        return [self.enter_context(host) for host in hosts]

    def renders(self):
        return json_lines(self.folder / "renders.jsonl")


@pytest.fixture(scope="module")
def database_url(postgres):
    return postgres.new_database(f"cluster_{secrets.token_hex(4)}")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, database_url, seaweed):
    name = database_url.rpartition("/")[2]
    places = {"COSMOS_GATEWAY_DATABASE_URL": database_url, "COSMOS_GATEWAY_STORAGE_URL": f"s3://cosmos/{name}"}
    with Cluster(tmp_path_factory.mktemp(name), places | seaweed.environment) as running:
        yield running
