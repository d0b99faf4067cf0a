"""The ways to reach PostgreSQL and S3, and what the probes say of those that do not work."""

import secrets
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psycopg
import pytest
import sqlalchemy as sa

from app.config.settings import Settings
from storage import database
from storage.blobs import open_bucket
from storage.faults import StorageUnusable
from storage.probes import probe_bucket, probe_database
from tests.storage.cases import CASES, check, check_that_unfinished_work_becomes_workflows
from tests.support.links import hints_reach_every_process


@pytest.fixture
def url(postgres):
    return postgres.new_database(f"probed_{secrets.token_hex(4)}")


@pytest.fixture
def closed_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


@pytest.fixture
def s3(seaweed, monkeypatch):
    for name, value in seaweed.environment.items():
        monkeypatch.setenv(name, value)


def run(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement)


def migrate(url):
    engine = database.connect(url)
    database.migrate(engine)
    engine.dispose()


def refusal(probe, url):
    with pytest.raises(StorageUnusable) as raised:
        probe(url)
    assert "not-for-the-log" not in str(raised.value)
    return str(raised.value)


@pytest.mark.parametrize("case", [*CASES, hints_reach_every_process])
def test_on_postgres(tmp_path, url, case):
    check(case, tmp_path, url)


def test_an_upgrade_leaves_no_work_behind(url):
    check_that_unfinished_work_becomes_workflows(url)


def test_the_probe_makes_no_table_and_names_each_obstacle(url, closed_port):
    probe_database(url)
    engine = database.connect(url)
    assert sa.inspect(engine).get_table_names() == []
    engine.dispose()
    assert "that it runs" in refusal(probe_database, url.replace(f":{urlsplit(url).port}/", f":{closed_port}/"))
    assert f"`createdb {urlsplit(url).path[1:]}x`" in refusal(probe_database, f"{url}x")
    assert "read-only" in refusal(probe_database, f"{url}?options=-cdefault_transaction_read_only%3Don")
    run(url, "CREATE TABLE alembic_version AS SELECT '9999' AS version_num")
    assert "newer cosmos-gateway" in refusal(probe_database, url)


def test_the_grants_that_the_probe_gives_are_enough_to_start(url):
    run(url, "CREATE ROLE guest LOGIN PASSWORD 'right'")
    assert "the password in --database-url" in refusal(probe_database, url.replace("//cosmos:", "//guest:"))
    as_guest = url.replace("cosmos:not-for-the-log", "guest:right")
    run(url, refusal(probe_database, as_guest).partition("run: ")[2])
    probe_database(as_guest)
    migrate(as_guest)
    run(
        url, f"REVOKE CREATE ON SCHEMA public FROM guest; REVOKE CREATE ON DATABASE {urlsplit(url).path[1:]} FROM guest"
    )
    probe_database(as_guest)
    migrate(as_guest)


def test_of_several_hosts_the_first_that_takes_writes_is_used(url, closed_port):
    several = Settings(database_url=url.replace("@", f"@127.0.0.1:{closed_port},")).database_url
    probe_database(several)
    migrate(several)
    run(url, f"ALTER DATABASE {urlsplit(url).path[1:]} SET default_transaction_read_only = on")
    assert "session is read-only" in refusal(migrate, several)


def test_many_can_probe_a_bucket_at_once_and_leave_nothing(s3):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(probe_bucket, ["s3://cosmos/probed"] * 8))
    assert open_bucket("s3://cosmos/probed").list().collect() == []


def test_the_probe_names_each_obstacle_to_a_bucket(s3, monkeypatch, closed_port):
    for _ in range(2):  # SeaweedFS would make it on a write.
        assert "`aws s3 mb s3://missing`" in refusal(probe_bucket, "s3://missing/prefix")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-for-the-log either")
    assert "AWS_SECRET_ACCESS_KEY" in refusal(probe_bucket, "s3://cosmos")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{closed_port}")
    assert "AWS_ENDPOINT_URL" in refusal(probe_bucket, "s3://cosmos")
