from storage import database
from storage.blobs import BlobStore
from storage.callbacks import CallbackStore
from storage.data_dir import DataDir
from storage.files import FileStore
from storage.jobs import JobStore
from storage.paces import PaceStore


class Stores:
    """Everything that is kept in one data folder."""

    def __init__(self, data_dir: DataDir) -> None:
        self.engine = database.connect(data_dir.database)
        self.jobs = JobStore(self.engine)
        self.files = FileStore(self.engine)
        self.paces = PaceStore(self.engine)
        self.callbacks = CallbackStore(self.engine)
        self.blobs = BlobStore(data_dir.blobs)
