"""What a node sends: results, events and jobs."""

import base64
import builtins
import json
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from .wire import Fields

JobState = Literal["ready", "delayed", "leased", "dead"]
Progress = float | str
R = TypeVar("R", bound="Record")


class Record:
    """An object of the protocol. `record.name` and `record["name"]` read a member.

    `vars(record)` has all that the node sent, also any that this version does not know.
    """

    def __init__(self, members: Fields) -> None:
        self.__dict__ = members

    def __getitem__(self, name: str) -> Any:
        return self.__dict__[name]

    def __contains__(self, name: str) -> bool:
        return name in self.__dict__

    def get(self, name: str, default: Any = None) -> Any:
        return self.__dict__.get(name, default)

    def __eq__(self, other: object) -> bool:
        return self.__dict__ == (other.__dict__ if isinstance(other, Record) else other)

    def __repr__(self) -> str:
        members = (f"{name}={value!r}" for name, value in self.__dict__.items())
        return f"{type(self).__name__}({', '.join(members)})"


class Report(Record):
    """Part of `hello`, `status`, `stats` or `list`, whose members the protocol's page names."""

    def __init__(self, members: Fields) -> None:
        super().__init__({name: _reported(value) for name, value in members.items()})

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """Any member may be asked for."""


def _reported(value: Any) -> Any:
    if isinstance(value, list):
        return [_reported(item) for item in value]
    return Report(value) if isinstance(value, dict) else value


class Payload(Record):
    """`data` is a str whenever the bytes are UTF-8, however they were sent."""

    data: str | builtins.bytes = ""
    contentType: str | None = None
    headers: dict[str, str] | None = None

    def __init__(self, members: Fields) -> None:
        if "data64" in members:
            members["data"] = base64.b64decode(members.pop("data64"))
        self.__dict__ = members

    @property
    def bytes(self) -> builtins.bytes:
        return self.data.encode() if isinstance(self.data, str) else self.data

    @property
    def text(self) -> str:
        """Bytes that are not UTF-8 read as U+FFFD."""
        return self.data if isinstance(self.data, str) else self.data.decode(errors="replace")

    def json(self) -> Any:
        return json.loads(self.data)


class Event(Payload):
    """From a subscription, the inbox or `get`. Only `message` and `correct` have a payload."""

    op: Literal["message", "correct", "erased", "gap"] = "message"
    sub: str = ""
    domain: str = ""
    topic: str = ""
    log: str | None = None
    seq: int | None = None
    time: int | None = None
    sent: int | None = None  # When the first node took a message that then had to wait.
    route: list[str] | None = None
    sender: str | None = None
    meta: str | None = None
    priority: int | None = None
    ttl: int | None = None
    mid: str | None = None
    initial: bool = False
    dirty: bool = False
    stale: bool = False
    erased: bool = False  # On a `correct`: the topic has no value.
    reset: bool = False  # On a `gap`: forget the domain's values, as the current ones follow.
    replyTo: str | None = None  # It is a request: answer with `reply`.
    receipt: str | None = None  # From the inbox: give it to `done`.


class Written(Record):
    state: Literal["committed", "queued"]


class Published(Written):
    route: list[str]
    log: str | None = None
    seq: int | None = None


class Enqueued(Written):
    job: str


class Changed(Record):
    """The count that an op returns is under the name that fits it."""

    erased: int = 0
    retried: int = 0
    added: int = 0
    removed: int = 0


class Page(Record):
    next: str | None = None  # If there is more, repeat the request with this as `page`.


class Values(Page):
    messages: list[Event]
    stale: bool = False


class Items(Page):
    items: list[Report]


class Ids(Page):
    ids: list[str]


class AnyJob(Payload):
    job: str
    queue: str
    priority: int
    attempt: int
    key: str | None = None
    unique: str | None = None


class StoredJob(AnyJob):
    state: JobState
    reason: str | None = None
    at: int | None = None  # When a delayed job is due.
    worker: str | None = None
    age: int | None = None
    progress: Progress | None = None


class Job(AnyJob):
    receipt: str
    fence: int
    bucket: int | None = None
    iteration: int | None = None
    backoff: int | None = None  # Its queue's, if that has one.


class RunningJob(Job):
    """A job in the hands of a worker's handler."""

    # Set once another worker may have the job.
    lost: threading.Event
    # Says how far the job is, for `result`. It does not wait; call it at any rate, in any thread.
    progress: Callable[[Progress], None]


class Pulled(Record):
    jobs: list[Job]
    retryIn: int | None = None


class Peeked(Page):
    jobs: list[StoredJob]


class JobResult(Payload):
    """The payload is empty until the job is done."""

    state: JobState | Literal["done"]
    progress: Progress | None = None
    reason: str | None = None


class QueueSettings(Record):
    maxAttempts: int
    aging: int
    paused: bool
    rate: int
    per: int
    concurrency: int
    backoff: int
    timeLimit: int
    keepResults: int


class Scheduled(Record):
    at: int  # The time of its next job.


class Election(Record):
    elected: bool
    leader: str | None = None
    fence: int | None = None
    receipt: str | None = None


def with_list(kind: type[R], reply: Fields, name: str, item: type[Record]) -> R:
    return kind(reply | {name: [item(members) for members in reply[name]]})
