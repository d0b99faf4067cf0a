import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.config.settings import Settings
from storage import probes
from storage.blobs import BucketStore
from storage.faults import Damaged, StorageUnusable
from tests.support.buckets import plain_bucket


@pytest.fixture
def bucket():
    with plain_bucket() as server:
        yield server


@pytest.mark.parametrize("url", ["s3://bucket/a", "gs://bucket/a"])
def test_a_store_without_bulk_delete_keeps_and_removes_files(bucket, tmp_path, url):
    blobs = BucketStore(Settings(storage_url=url).storage_url, tmp_path)
    probes.probe_bucket(url)
    assert asyncio.run(blobs.put("job/0.mp4", b"content")) == 7
    assert bucket.blobs == {"a/job/0.mp4": b"content"}
    assert asyncio.run(blobs.path("job/0.mp4")).read_bytes() == b"content"
    asyncio.run(blobs.delete_all("job"))
    assert (bucket.blobs, list(tmp_path.iterdir())) == ({}, [])


def test_no_copy_of_a_damaged_file_outlasts_its_repair(bucket, tmp_path):
    blobs = BucketStore("s3://bucket", tmp_path)
    bucket.blobs["job/0.mp4"] = b"cont"
    asyncio.run(blobs.path("job/0.mp4"))
    for use in (blobs.path, blobs.read, blobs.size):
        with pytest.raises(Damaged, match="4 bytes, where 7"):
            asyncio.run(use("job/0.mp4", 7))
    bucket.blobs["job/0.mp4"] = b"content"
    assert asyncio.run(blobs.path("job/0.mp4", 7)).read_bytes() == b"content"


def test_an_azure_container_is_asked_with_azure_s_variables(bucket):
    bucket.refused.add("GET")
    with pytest.raises(StorageUnusable, match=r"Cannot list az://bucket/a: .*/bucket .*AZURE_STORAGE_ACCOUNT_KEY"):
        probes.probe_bucket(Settings(storage_url="az://bucket/a").storage_url)


@pytest.mark.parametrize(("method", "verb"), [("GET", "list"), ("PUT", "write to"), ("DELETE", "delete from")])
def test_the_probe_names_the_right_that_is_missing_and_leaves_nothing(bucket, method, verb):
    bucket.refused.add(method)
    with pytest.raises(StorageUnusable, match=rf"Cannot {verb} .*\(AccessDenied\).*AWS_ACCESS_KEY_ID") as refusal:
        probes.probe_bucket("s3://bucket")
    assert (bucket.blobs, "not-for-the-log" in str(refusal.value)) == ({}, False)


def test_the_probe_gives_up_on_a_silent_store(bucket, monkeypatch):
    monkeypatch.setattr(probes, "TIMEOUT_SECONDS", 0.1)
    bucket.open.clear()
    with pytest.raises(StorageUnusable, match=r"no answer in 0\.1 s"):
        probes.probe_bucket("s3://bucket")


def test_a_slow_store_takes_none_of_the_threads_that_call_the_database(bucket, tmp_path):
    async def while_it_stalls():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        blobs = BucketStore("s3://bucket", tmp_path)
        transfers = asyncio.gather(blobs.put("job/new", b"new"), blobs.path("job/old"))
        try:
            await asyncio.sleep(0)
            await asyncio.wait_for(asyncio.to_thread(int), 10)
            assert not transfers.done()
        finally:
            bucket.open.set()
        return await transfers

    bucket.blobs["job/old"] = b"old"
    bucket.open.clear()
    size, copy = asyncio.run(while_it_stalls())
    assert (size, copy.read_bytes()) == (3, b"old")
