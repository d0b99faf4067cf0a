"""What a gateway's database says of its jobs, where the API does not show it."""

from storage import database
from storage.data_dir import DataDir
from storage.jobs import JobStore


def records_of(gateway):
    return JobStore(database.connect(DataDir(gateway.data_dir).database))


def saved_steps(gateway, job):
    """What its record names, which is a moment behind the state's file."""
    return records_of(gateway).get(job["id"]).saved_steps
