"""A client of HTTP."""

import base64
import json
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage, HTTPSConnection
from urllib.parse import urlsplit

from .waiting import TIMEOUT


@dataclass
class Response:
    status: int
    headers: HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    @property
    def json(self):
        return json.loads(self.body)


def basic(user, password=""):
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


def http(url, body=None, *, method=None, headers=None, login=None, tls=None, timeout=TIMEOUT):
    """One request, whatever its status: GET, or POST with a body (bytes, text, or a dict as JSON).

    `login` is (user, password), and `tls` an ssl.SSLContext.
    """
    parts = urlsplit(url)
    headers = dict(headers or {})
    if isinstance(body, dict):
        body = json.dumps(body)
        headers.setdefault("Content-Type", "application/json")
    if isinstance(body, str):
        body = body.encode()
    if login:
        headers |= basic(*login)
    if parts.scheme == "https":
        connection = HTTPSConnection(parts.netloc, timeout=timeout, context=tls)
    else:
        connection = HTTPConnection(parts.netloc, timeout=timeout)
    try:
        target = parts._replace(scheme="", netloc="").geturl()
        connection.request(method or ("GET" if body is None else "POST"), target, body, headers)
        response = connection.getresponse()
        return Response(response.status, response.headers, response.read())
    finally:
        connection.close()
