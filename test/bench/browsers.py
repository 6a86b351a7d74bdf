"""The row for a web site's crowd."""

import time
from collections.abc import Callable

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

import servers
from rows import NATS, Check, Row
from trials import Trial

CROWD = 10_000


def blaster_with_tokens(cluster: servers.Cluster) -> servers.Server:
    """ES256 is among the slowest to verify. The readers' rights narrow their subscriptions."""
    key = ec.generate_private_key(ec.SECP256R1())
    keys, tokens = cluster.folder / "keys.pem", cluster.folder / "tokens"
    keys.write_bytes(key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo))
    logins: list[dict[str, object]] = [{"sub": "feeder", "write": ["(default)"]}]
    rights = ["(default)[bench/+]", "(default)[bench/users/%u/#]"]
    logins += [{"sub": f"reader-{number}", "read": rights} for number in range(CROWD)]
    expiry = {"exp": int(time.time()) + 3600}
    sign: Callable[..., str] = jwt.encode  # Its annotations lack key objects.
    tokens.write_text("\n".join(sign(login | expiry, key, "ES256") for login in logins))
    node = cluster.start(settings={"security/jwt/keys": keys})
    return servers.Server(node, {"protocol": "json", "port": node.port, "tokens": tokens})


BROWSER_ROWS = [
    Row(
        "browsers",
        "10,000 with tokens connect and subscribe, then all get an update; NATS asks for no login",
        {"work": "browsers", "subscribers": CROWD},
        [Trial("Blaster", blaster_with_tokens), NATS],
        [
            Check("Blaster", most=5, figure="s to join"),
            Check("Blaster", "NATS", figure="s to join"),
            Check("Blaster", most=100, figure="ms to update"),
            Check("Blaster", "NATS", figure="ms to update"),
            Check("Blaster", figure="ms at worst"),
        ],
    )
]
