"""The tokens that a client logs in with. Times come from the node, whose clock is what counts."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable

from .errors import BlasterError, is_closed
from .options import Token
from .timing import now
from .wire import Fields

_SUPPLY_SECONDS = 30
_LEAST_PAUSE = 250


async def fresh(token: Token | None) -> str | None:
    """Raises `unavailable`, since whatever issues tokens may be out of reach for a while."""
    if token is None or isinstance(token, str):
        return token
    try:
        return await asyncio.wait_for(_ask(token), _SUPPLY_SECONDS)
    except Exception as problem:
        raise BlasterError("unavailable", f"the token function failed: {problem!r}") from problem


async def _ask(supply: Callable[[], object]) -> str:
    token = await asyncio.to_thread(supply)  # It may well fetch one, and block.
    if inspect.isawaitable(token):
        token = await token
    if isinstance(token, str) and token:
        return token
    raise TypeError("it must return a token, as a str")


async def keep_fresh(
    token: Token,
    expires_in: float,
    greet: Callable[[Fields], Awaitable[Fields]],
    on_error: Callable[[BaseException], None],
) -> None:
    """Renews when two thirds of the time have passed. After a failure, those of what is left."""
    expiry = now() + expires_in
    while True:
        await asyncio.sleep(max((expiry - now()) * 2 / 3, _LEAST_PAUSE) / 1000)
        try:
            hello = await greet({"token": await fresh(token)})
            expiry = now() + hello["expiresIn"]
        except BlasterError as error:
            if not is_closed(error):
                on_error(error)
