"""Requests and frames as the JSON protocol has them."""

import base64
import json
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any, cast

from .errors import BlasterError

Fields = dict[str, Any]
Data = str | bytes | bytearray | memoryview
Headers = Mapping[str, str]

_quote: Callable[[str], str] = getattr(json.encoder, "encode_basestring")
_UNFIT = (TypeError, ValueError, RecursionError)


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, (Sequence, Set)) and not isinstance(value, (bytes, bytearray, memoryview)):
        return list(value)
    raise TypeError(f"JSON cannot hold a value of the type {type(value).__name__}")


def _make_encoder() -> Callable[[object, int], Iterable[str]]:
    """JSONEncoder sets up CPython's encoder anew for each value, which is slow."""
    try:
        module: Any = json.encoder
        encoder = module.c_make_encoder(None, _plain, _quote, None, ":", ",", False, False, False)
    except (AttributeError, TypeError):
        usual = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_plain)
        return lambda value, _: usual.iterencode(value)
    return cast(Callable[[object, int], Iterable[str]], encoder)


_json_pieces = _make_encoder()


def given(arguments: Mapping[str, Any]) -> Fields:
    """The fields of a request, from the `locals()` at the start of the method that makes it."""
    fields = {name: value for name, value in arguments.items() if value is not None}
    del fields["self"]
    return fields


def snapshot(value: Any) -> Any:
    """A copy that later changes to the value do not reach."""
    if value is None or isinstance(value, (str, bytes, int, float)):
        return value
    if isinstance(value, (bytearray, memoryview)):
        return bytes(value)
    if isinstance(value, Mapping):
        return {name: snapshot(member) for name, member in value.items()}
    return [snapshot(item) for item in value] if isinstance(value, (Sequence, Set)) else value


def encode(op: str, fields: Fields) -> bytes:
    """A request without its opening brace, so that an id can go first. None is left out."""
    text = f'"op":"{op}"'
    try:
        for name, value in fields.items():
            if type(value) is str:
                text = f'{text},"{name}":{_quote(value)}'
            elif value is not None:
                text = f'{text},"{name}":{"".join(_json_pieces(value, 0))}'
        return f"{text}}}".encode()
    except _UNFIT as problem:
        raise _unsendable(problem) from None


def whole(request: bytes, id: int | None = None) -> bytes:
    """The id comes first, where a node finds it even in a request too large to read."""
    return b"{" + request if id is None else b'{"id":%d,%b' % (id, request)


def decode(message: bytes) -> list[Fields]:
    """The frames of one WebSocket message, which has a line for each. Raises ValueError."""
    frames: list[Fields] = json.loads(b"[%b]" % message.strip().replace(b"\n", b","))
    return frames


def with_payload(fields: Fields, max_bytes: int) -> Fields:
    """Puts any `data` as the wire wants it. The size is checked here, to spare sending it."""
    data = fields.get("data")
    if isinstance(data, str):
        if len(data) * 4 > max_bytes:
            _check_size(len(data.encode(errors="replace")), max_bytes)
    elif isinstance(data, (bytes, bytearray, memoryview)):
        content = bytes(fields.pop("data"))
        _check_size(len(content), max_bytes)
        fields["data64"] = base64.b64encode(content).decode()
    elif data is not None:
        message = "data must be a str or bytes; to send another value, pass json.dumps(value)"
        raise BlasterError("bad_request", message)
    return fields


def result_of(value: object) -> Fields:
    """What a handler returned, as the payload of `done`."""
    if value is None:
        return {}
    if isinstance(value, (str, bytes, bytearray, memoryview)):
        return {"data": value}
    try:
        return {"data": "".join(_json_pieces(value, 0)), "contentType": "application/json"}
    except _UNFIT as problem:
        raise _unsendable(problem) from None


def sendable_text(text: str, most: int) -> str:
    return text[:most].encode(errors="replace").decode()


def _unsendable(problem: Exception) -> BlasterError:
    return BlasterError("bad_request", f"this cannot be sent: {problem}")


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise BlasterError(
            "too_large",
            f"the payload has {size} bytes and the node takes {max_bytes}; "
            "split it, or raise limits/messageBytes",
        )
