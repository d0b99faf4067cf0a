from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from storage.data_dir import DataDir
from storage.faults import StorageUnusable
from storage.probes import probe_data_dir, probe_database


def test_a_folder_and_a_database_that_do_not_exist_yet_are_fine_and_are_not_made(tmp_path):
    probe_data_dir(tmp_path / "a/b", alone=True)
    probe_database(tmp_path / "a/b/gateway.db")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["file", "file/data", "dangling"])
def test_a_folder_that_cannot_be_made_is_named(tmp_path, name):
    (tmp_path / "file").touch()
    (tmp_path / "dangling").symlink_to(tmp_path / "nowhere")
    with pytest.raises(StorageUnusable, match=rf"{name} as the data folder: No.*--data-dir"):
        probe_data_dir(tmp_path / name, alone=True)


def test_only_a_running_server_holds_a_folder(tmp_path):
    with DataDir(tmp_path).claimed():
        probe_data_dir(tmp_path, alone=False)
        with pytest.raises(StorageUnusable, match="Another cosmos-gateway"):
            probe_data_dir(tmp_path, alone=True)
    DataDir(tmp_path).lock.touch()
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: probe_data_dir(tmp_path, alone=True), range(40))) == {None}


def test_a_database_is_left_as_it_is_and_one_from_a_newer_release_is_refused(engine):
    path = Path(engine.url.database)
    engine.dispose()
    before = {file: file.read_bytes() for file in path.parent.iterdir()}
    probe_database(path)
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == before
    with engine.begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(StorageUnusable, match=r"newer cosmos-gateway \(revision 9999\)"):
        probe_database(path)


def test_a_file_that_is_no_database_is_named(tmp_path):
    (tmp_path / "gateway.db").write_text("something else entirely" * 100)
    with pytest.raises(StorageUnusable, match=r"gateway\.db: file is not a database.*backup"):
        probe_database(tmp_path / "gateway.db")
