"""The client of the Blaster message broker. This is for asyncio; see also `blocking`.

Keywords and results have the protocol's names, and all times are milliseconds.
"""

from . import blocking
from .client import Client, connect
from .errors import BlasterError, GiveUp, Snooze
from .records import Event, Job, Record, RunningJob
from .stream import Stream
from .subscription import Subscription
from .worker import Worker

__all__ = [
    "BlasterError",
    "Client",
    "Event",
    "GiveUp",
    "Job",
    "Record",
    "RunningJob",
    "Snooze",
    "Stream",
    "Subscription",
    "Worker",
    "blocking",
    "connect",
]
