"""Every message between a gateway and a worker."""

from pydantic import BaseModel

from engines.generator.interface import GeneratorSpec
from storage.stores import Locations

STOP_SECONDS = 15


class WorkerSpec(BaseModel):
    model: str
    generator: GeneratorSpec
    worker_id: str
    locations: Locations
    worker_timeout: float
    render_timeout: float


class WorkerReport(BaseModel):
    error: str | None = None
    is_out_of_memory: bool = False
