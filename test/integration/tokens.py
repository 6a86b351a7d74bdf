"""Tokens for tests, made by PyJWT."""

import time

import jwt

SECRET = "0123456789abcdef" * 2


def token(user="ann", seconds=600, key=SECRET, algorithm="HS256", headers=None, **claims):
    """A claim of None is left out."""
    claims = {"sub": user, "exp": time.time() + seconds, **claims}
    given = {name: value for name, value in claims.items() if value is not None}
    return jwt.encode(given, key, algorithm, headers)


def bearer(text):
    return {"Authorization": f"Bearer {text}"}


def logged_in(node, text, **options):
    client = node.client(**options)
    client.call("hello", token=text)
    return client
