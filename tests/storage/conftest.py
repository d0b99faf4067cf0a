import pytest

from storage import database


@pytest.fixture
def engine(tmp_path):
    folder = tmp_path / "odd name?#%41"
    folder.mkdir()
    engine = database.connect(folder / "gateway.db")
    database.migrate(engine)
    yield engine
    engine.dispose()
