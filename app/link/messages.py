"""Every message between gateways and workers.

A hint goes to every process on the database. It says only that a record has changed, so a lost one costs time and
never a job. A request goes to one worker, which answers it with a reply, and so does a robot's call.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter

from engines.generator.interface import GeneratorSpec
from storage.stores import Locations

# A worker has this long to leave once its gateway hangs up.
STOP_SECONDS = 15


class Wake(BaseModel):
    """This queue has work."""

    type: Literal["wake"] = "wake"
    queue: str


class Cancel(BaseModel):
    """This job was deleted or cancelled."""

    type: Literal["cancel"] = "cancel"
    job_id: str


class Progress(BaseModel):
    """This job has moved on."""

    type: Literal["progress"] = "progress"
    job_id: str


class Watch(BaseModel):
    """Somebody has asked for a preview of this job."""

    type: Literal["watch"] = "watch"
    job_id: str


class Done(BaseModel):
    """This job has completed or failed."""

    type: Literal["done"] = "done"
    job_id: str


class Recheck(BaseModel):
    """A hint may have been lost, so anything may have changed. A link sends this to its own process alone."""

    type: Literal["recheck"] = "recheck"


class Load(BaseModel):
    """A worker's first request. It replies once its generator is ready."""

    type: Literal["load"] = "load"
    model: str
    generator: GeneratorSpec
    worker_name: str
    locations: Locations
    worker_timeout: float
    render_timeout: float
    checkpoint_seconds: float
    call_host: str | None = None
    call_port: int = 0


class Ping(BaseModel):
    """A worker that is frozen does not reply."""

    type: Literal["ping"] = "ping"


class Request(BaseModel):
    type: Literal["request"] = "request"
    id: int
    body: Load | Ping


class Reply(BaseModel):
    type: Literal["reply"] = "reply"
    id: int
    error: str | None = None
    is_out_of_memory: bool = False


class Call(BaseModel):
    """A robot's observation. It and its answer travel as msgpack, over a connection of their own."""

    request: dict[str, Any]
    frames: bytes
    """In RGB."""
    height: int
    width: int
    owner: str
    urgency: int


class Answer(BaseModel):
    actions: list[list[float]] = []
    warnings: list[str] = []
    error_code: str | None = None
    error_message: str = ""
    is_rendering: bool = False
    """Another worker might answer the next call sooner."""


Hint = Wake | Cancel | Progress | Watch | Done | Recheck
Message = Hint | Request | Reply

_MESSAGE: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="type")])
decode = _MESSAGE.validate_json


def encode(message: Message) -> bytes:
    """As one line of JSON."""
    return message.model_dump_json().encode() + b"\n"
