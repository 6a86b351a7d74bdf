"""Logins with JSON Web Tokens."""

import base64
import hashlib
import hmac
import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from raw import Raw, link_upgrade
from support import BlasterError, basic, blasterd
from tokens import SECRET, bearer, logged_in, token
from users import write_users

MAKERS = {
    "RS256": lambda: rsa.generate_private_key(65537, 2048),
    "ES256": lambda: ec.generate_private_key(ec.SECP256R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate,
}
NEWS = {"read": ["NEWS"], "write": ["NEWS"]}


def pem(key):
    form = serialization.PublicFormat.SubjectPublicKeyInfo
    return key.public_key().public_bytes(serialization.Encoding.PEM, form).decode()


def base64url(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def jwk(algorithm, key):
    if algorithm != "ES256":
        maker = jwt.algorithms.get_default_algorithms()[algorithm]
        return json.loads(maker.to_jwk(key.public_key())) | {"kid": algorithm}
    # PyJWT drops a coordinate's leading zeros, against RFC 7518.
    point = key.public_key().public_numbers()
    x, y = (base64url(number.to_bytes(32, "big")) for number in (point.x, point.y))
    return {"kty": "EC", "crv": "P-256", "x": x, "y": y, "kid": algorithm}


def refusal(node, text):
    with node.client() as client:
        reply = client.ask("hello", token=text)
        assert client.ask("get")["code"] == "unauthenticated"
    assert reply["code"] == "unauthenticated"
    return reply["message"]


@pytest.fixture(scope="module")
def keys():
    return {algorithm: make() for algorithm, make in MAKERS.items()}


@pytest.fixture(scope="module")
def site(module_cluster, keys):
    """Takes the secret, the keys and a few passwords."""
    folder = module_cluster.folder
    (folder / "keys.pem").write_text("".join(map(pem, keys.values())))
    settings = {
        "security/jwt/secret": SECRET,
        "security/jwt/keys": folder / "keys.pem",
        "security/htpasswd": write_users(folder / "users", root="secret", frodo="secret"),
        "security/admins": "root",
        "security/nodes": "*",
        "security/read[ann]": "OWN",
        "security/read[*]": "ALL",
        "security/write[root]": "*",
    }
    return module_cluster.start(settings=settings)


def publish(node, topic):
    reply = node.post("publish", login=("root", "secret"), domain="NEWS", topic=topic, data="")
    assert reply.status == 200


@pytest.mark.parametrize("form", ["pem", "jwks"])
def test_each_algorithm_logs_in_with_no_users_file(cluster, keys, tmp_path, form):
    others = [{"kty": "oct", "k": "AAAA"}, jwk("RS256", keys["RS256"]) | {"use": "enc"}]
    jwks = json.dumps({"keys": others + [jwk(*entry) for entry in keys.items()]})
    (tmp_path / "keys").write_text(jwks if form == "jwks" else "".join(map(pem, keys.values())))
    node = cluster.start(settings={"security/jwt/keys": tmp_path / "keys"})
    for algorithm, key in keys.items():
        for headers in (None, {"kid": algorithm}):
            good = token(key=key, algorithm=algorithm, headers=headers)
            assert node.client().call("hello", token=good)["user"] == "ann"
        assert "signature" in refusal(node, token(key=MAKERS[algorithm](), algorithm=algorithm))
    assert node.post("status").status == node.post("status", login=("ann", "x")).status == 401

    # The public key is no secret, whatever a token's header says.
    signed = token().rpartition(".")[0]
    for secret in (pem(keys["RS256"]), (tmp_path / "keys").read_text(), "\0\0\0", ""):
        signature = hmac.digest(secret.encode(), signed.encode(), hashlib.sha256)
        assert "no key" in refusal(node, f"{signed}.{base64url(signature)}")


@pytest.mark.parametrize(
    "cause, fields",
    [
        ("no key", {"algorithm": "none", "key": None}),
        ("no key", {"algorithm": "HS512"}),
        ("signature", {"key": SECRET[::-1]}),
        ("expired", {"seconds": -1}),
        ("`exp`", {"exp": None}),
        ("`exp`", {"exp": "4000000000"}),
        ("`nbf`", {"nbf": 4e9}),
        ("`sub`", {"user": None}),
        ("`sub`", {"user": ""}),
        ("`sub`", {"user": 7}),
        ("`sub`", {"user": "a\0b"}),
        ("`read`", {"read": {"NEWS": True}}),
        ("`write`", {"write": ["NEWS[a#]"]}),
        ("plain", {"headers": {"crit": ["b64"]}}),
        ("16384 bytes", {"padding": "x" * 20_000}),
    ],
)
def test_a_bad_token_is_refused_with_its_cause(site, cause, fields):
    assert cause in refusal(site, token(**fields))


def test_no_part_of_a_token_can_be_swapped_or_cut(site, keys):
    for algorithm, key in {**keys, "HS256": SECRET}.items():
        head, claims, signature = token(key=key, algorithm=algorithm).split(".")
        other = token("root").split(".")[1]
        for parts in (
            (head, other, signature),
            (head, claims, ""),
            (head, claims, signature[:-4]),
            (head, claims, signature + "AAAA"),
            (head, "", signature),
            (head, claims),
            ("é", "", ""),
        ):
            refusal(site, ".".join(parts))


def test_issuer_and_audience_are_checked_if_set(cluster):
    settings = {"secret": SECRET, "issuer": "site", "audience": "blaster"}
    node = cluster.start(settings={f"security/jwt/{key}": it for key, it in settings.items()})
    logged_in(node, token(iss="site", aud="blaster"))
    logged_in(node, token(iss="site", aud=["shop", "blaster"]))
    for issuer in (None, "other"):
        assert "`iss`" in refusal(node, token(iss=issuer, aud="blaster"))
    for audience in (None, "shop", ["shop"]):
        assert "`aud`" in refusal(node, token(iss="site", aud=audience))


@pytest.mark.parametrize("claim", [["NEWS", "(default)"], "NEWS, (default)"])
def test_claims_add_to_the_users_rights_on_that_connection_only(site, claim):
    def readable(text):
        return {
            domain
            for domain in ("", "ALL", "NEWS", "OWN", "OTHER")
            if site.http("/v1/get", {"domain": domain}, headers=bearer(text)).status == 200
        }

    with logged_in(site, token(read=claim)):
        assert readable(token(read=claim)) == {"", "ALL", "NEWS", "OWN"}
        assert readable(token()) == {"ALL", "OWN"}


def test_a_token_never_makes_an_admin_or_a_node(site):
    headers = bearer(token("root", admin=True))
    assert site.http("/backup", headers=headers).status == 403
    assert site.http("/v1/list", {"kind": "connections"}, headers=headers).status == 403
    outbox = {"queue": "__sys__outbox", "force": True}
    assert site.http("/v1/delete", outbox, headers=headers).status == 403
    for login, status in ((bearer(token("frodo")), 403), (basic("frodo", "secret"), 101)):
        with Raw(site.port).send(link_upgrade(login)) as raw:
            assert raw.response()[0] == status


def test_deliveries_end_when_the_token_expires_unless_it_is_renewed(site):
    short = token(seconds=3, **NEWS)
    renewing, stale = logged_in(site, short), logged_in(site, short)
    upgraded = site.client(extra_headers=bearer(short))
    for client in (renewing, stale, upgraded):
        client.call("subscribe", sub="s", domain="NEWS", topic="expiry")
    assert renewing.call("hello", token=token(**NEWS))["expiresIn"] > 500_000

    for client in (stale, upgraded):
        assert client.wait_closed() == 1008
        assert "expired" in client.event("error")["message"]
    assert time.time() >= jwt.decode(short, options={"verify_signature": False})["exp"] - 0.05
    publish(site, "expiry")
    assert renewing.event("message")["topic"] == "expiry"


def test_a_refused_renewal_leaves_the_login_as_it_was(site):
    client = logged_in(site, token(seconds=600))
    client.call("get", domain="OWN")  # Until it acts, a connection may become another user.
    assert client.ask("hello", token=token("joe", 6000))["code"] == "conflict"
    assert client.ask("hello", token=token("ann", 6000, SECRET[::-1]))["code"] == "unauthenticated"
    login = client.call("hello")
    assert login["user"] == "ann" and 0 < login["expiresIn"] <= 600_000


def test_a_long_poll_ends_with_its_token(site):
    poll = {"domain": "NEWS", "queue": "idle", "wait": 60_000}
    response = site.http("/v1/pull", poll, headers=bearer(token(seconds=0.5, **NEWS)))
    assert response.status == 401
    assert response.headers["WWW-Authenticate"].startswith("Bearer")


def test_a_renewal_with_other_claims_changes_what_is_under_way(site):
    client = logged_in(site, token(read=["NEWS[a/#]"], write=["NEWS[a/#]"]))
    client.call("subscribe", sub="wide", domain="NEWS", topic="+/renewal")
    client.call("subscribe", sub="lost", domain="NEWS", topic="a/lost")
    client.call("publish", domain="NEWS", topic="a/other", data="")
    client.call("worker", domain="NEWS", queue="a/jobs")
    pull = client.request("pull", domain="NEWS", queue="a/jobs", wait=60_000)

    client.call("hello", token=token(read=["NEWS[b/#]"], write=["NEWS[b/#]"]))
    assert client.reply(pull)["code"] == "forbidden"
    assert {it.get("sub") or it["queue"] for it in client.take(2, "error")} == {"lost", "a/jobs"}
    with pytest.raises(BlasterError, match="^forbidden"):
        client.call("publish", domain="NEWS", topic="a/other", data="")
    publish(site, "a/renewal")
    publish(site, "b/renewal")
    assert client.event("message")["topic"] == "b/renewal"


def test_a_reload_takes_new_keys_and_ends_the_logins_of_removed_ones(cluster, keys, tmp_path):
    path = tmp_path / "keys"
    path.write_text(pem(keys["RS256"]) + pem(keys["ES256"]))
    node = cluster.start(settings={"security/jwt/keys": path})
    tokens = {algorithm: token(key=key, algorithm=algorithm) for algorithm, key in keys.items()}
    removed, kept = logged_in(node, tokens["RS256"]), logged_in(node, tokens["ES256"])

    path.write_text("no key")
    node.reload()
    node.wait_for_log("reload refused")
    removed.call("ping")
    path.write_text(pem(keys["ES256"]) + pem(keys["EdDSA"]))
    node.reload()
    assert removed.wait_closed() == 1008
    kept.call("ping")
    logged_in(node, tokens["EdDSA"])
    refusal(node, tokens["RS256"])


def test_weak_or_misplaced_keys_are_refused_at_start(keys, tmp_path):
    def complaint(setting, value):
        result = blasterd("-check", f"-security/jwt/{setting}", value, check=False)
        assert result.returncode == 1
        return result.stderr

    said = complaint("secret", SECRET[:31])
    assert "32 bytes" in said and SECRET[:31] not in said
    assert "security/jwt/secret" in complaint("issuer", "site")
    private = keys["ES256"].private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    for cause, text in [
        ("private key", private.decode()),
        ("2048 bits", pem(rsa.generate_private_key(65537, 1024))),
        ("no public key", pem(ec.generate_private_key(ec.SECP384R1()))),
        ("no public key", '{"keys": []}'),
        ("damaged", '{"kty": "EC", "crv": "P-256", "x": "AA"}'),
        ("JSON", '{"keys": ['),
    ]:
        (tmp_path / "keys").write_text(text)
        assert cause in complaint("keys", tmp_path / "keys")


@pytest.mark.parametrize("form", ["pem", "jwks"])
def test_a_file_of_keys_may_be_saved_as_editors_do(keys, tmp_path, form):
    jwks = '// The site\'s keys\n{"keys": [\n%s,\n]}' % json.dumps(jwk("EdDSA", keys["EdDSA"]))
    text = pem(keys["EdDSA"]) if form == "pem" else jwks
    path = tmp_path / "keys"
    for saved in ("\ufeff" + text, text.replace("\n", "\r"), "  " + text.replace("\n", " \r\n  ")):
        path.write_bytes(saved.encode())
        blasterd("-check", "-security/jwt/keys", path)
    path.write_bytes(text.encode("utf-16"))
    assert "UTF-16" in blasterd("-check", "-security/jwt/keys", path, check=False).stderr
