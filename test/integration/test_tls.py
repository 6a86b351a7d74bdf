"""TLS for clients and links: what is verified, certificates as logins, and reloading."""

import shutil
import socket
import ssl

import pytest

from raw import Raw, head, upgrade
from support import TIMEOUT, Certificates, Client, basic, blasterd, clusternode, http, master
from support import run, wait_until
from support.groups import Etcd
from users import write_users

RIGHTS = "security/read[*]=*\nsecurity/write[*]=*\nsecurity/nodes=frodo\n"


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("stranger"))


def expired(certificates, name):
    """A certificate from the authority that ran out yesterday."""
    current, key = certificates.issue(name + "-current")
    old = current.with_name(f"{name}-expired.pem")
    request = ["req", "-new", "-key", key, "-subj", f"/CN={name}"]
    authority = ["-CA", certificates.ca, "-CAkey", certificates.ca.with_suffix(".key")]
    signing = ["x509", "-req", "-days", "-1", "-out", old, *authority]
    run(["openssl", *signing], input=run(["openssl", *request]).stdout)
    return old, key


def served_certificate(port):
    return ssl.get_server_certificate(("127.0.0.1", port), timeout=TIMEOUT)


def showing(certificates, pair):
    context = certificates.context()
    context.load_cert_chain(*pair)
    return context


def test_both_ports_speak_tls_and_large_messages_survive_it(cluster, certificates):
    node = cluster.start(tls=certificates)
    data = "0123456789" * 500_000
    with Client(f"wss://localhost:{node.socket_port}/ws", ssl=certificates.context()) as reader:
        reader.call("subscribe", sub="s", topic="t")
        assert node.post("publish", topic="t", data=data).status == 200
        assert reader.event("message")["data"] == data


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion")
def test_tls_below_1_2_is_refused(cluster, certificates):
    node = cluster.start(tls=certificates)

    def version_agreed(highest):
        context = certificates.context()
        context.set_ciphers("ALL:@SECLEVEL=0")
        context.minimum_version, context.maximum_version = ssl.TLSVersion.TLSv1, highest
        with socket.create_connection(("127.0.0.1", node.port), TIMEOUT) as plain:
            return context.wrap_socket(plain, server_hostname="localhost").version()

    assert version_agreed(ssl.TLSVersion.TLSv1_2) == "TLSv1.2"
    with pytest.raises(ssl.SSLError, match="ALERT_PROTOCOL_VERSION"):
        version_agreed(ssl.TLSVersion.TLSv1_1)


@pytest.mark.parametrize(
    "flaw, complaint",
    [("authority", "issuer"), ("expired", "expired"), ("name", "mismatch")],
)
def test_a_node_sends_no_password_until_the_certificate_is_put_right(
    cluster, certificates, stranger, tmp_path, flaw, complaint
):
    bad = {
        "authority": lambda: (stranger.cert, stranger.key),
        "expired": lambda: expired(certificates, "localhost"),
        "name": lambda: certificates.issue("elsewhere", hosts="DNS:elsewhere.example"),
    }[flaw]()
    rules = clusternode("heron", f"wss://localhost:{cluster.port('heron')}", master("NEWS"))
    users = write_users(tmp_path / "users", frodo="ring")

    def settings(cert, key):
        return f"{RIGHTS}{rules}security/htpasswd={users}\ntls/cert={cert}\ntls/key={key}\n"

    heron = cluster.start("heron", settings(*bad))
    # The password is wrong, so that heron would log it if it arrived.
    frodo = cluster.start("frodo", f"{rules}tls/ca={certificates.ca}\npasswd[frodo]=wrong\n")
    frodo.wait_for_log("its certificate was refused")
    assert complaint in frodo.status()["links"][0]["problem"]
    assert "failed login" not in heron.log()

    heron.reload(settings(certificates.cert, certificates.key))
    heron.wait_for_log("failed login")
    frodo.reload(f"{rules}tls/ca={certificates.ca}\npasswd[frodo]=ring\n")
    frodo.wait_for_link(heron)


def test_a_good_client_certificate_stands_in_for_its_owners_password(
    cluster, certificates, stranger, tmp_path
):
    users = write_users(tmp_path / "users", joe="secret", ann="other")
    node = cluster.start("heron", RIGHTS, {"security/htpasswd": users}, tls=certificates)
    joe = showing(certificates, certificates.issue("joe"))

    def ping(context, login=None):
        return http(node.http_url + "/v1/ping", {}, tls=context, login=login)

    with Client(node.url, ssl=joe) as client:
        client.call("publish", topic="t", data="")
        assert client.call("get", topic="t")["messages"][0]["sender"] == "joe"
    assert ping(joe).status == 200
    assert ping(joe, ("ann", "")).status == 401
    assert ping(showing(certificates, certificates.issue("nobody"))).status == 401
    for pair, cause in (
        (stranger.issue("joe"), "unable to verify"),
        (expired(certificates, "joe"), "expired"),
    ):
        refused = ping(showing(certificates, pair))
        assert refused.status == 401 and cause in refused.json["message"]
        assert ping(showing(certificates, pair), ("joe", "secret")).status == 200


def test_a_node_may_log_in_with_its_certificate(cluster, certificates, tmp_path):
    rules = clusternode("heron", f"wss://127.0.0.1:{cluster.port('heron')}", master("NEWS"))
    users = write_users(tmp_path / "users", frodo="never given")
    heron = cluster.start("heron", RIGHTS + rules, {"security/htpasswd": users}, tls=certificates)
    cert, key = certificates.issue("frodo")
    frodo = cluster.start("frodo", rules, {"tls/cert": cert, "tls/key": key}, tls=certificates)
    frodo.wait_for_link(heron)
    assert frodo.client().call("publish", domain="NEWS", topic="t", data="")["state"] == "committed"


def test_a_renewed_certificate_serves_new_connections_and_a_broken_one_changes_nothing(
    cluster, certificates, tmp_path
):
    cert = shutil.copy(certificates.cert, tmp_path / "cert.pem")
    key = shutil.copy(certificates.key, tmp_path / "key.pem")
    node = cluster.start(settings={"tls/cert": cert, "tls/key": key}, tls=certificates)
    client = node.client()
    renewed_cert, renewed_key = certificates.issue("renewed")

    shutil.copy(renewed_cert, cert)
    node.reload()
    node.wait_for_log("tls/key: cannot use")
    assert served_certificate(node.port) == certificates.cert.read_text()

    shutil.copy(renewed_key, key)
    node.reload()
    node.wait_for_log("settings reloaded")
    assert served_certificate(node.port) == renewed_cert.read_text()
    client.call("ping")


def test_check_names_a_tls_file_that_cannot_be_used(certificates):
    result = blasterd(
        "-check", "-tls/cert", certificates.key, "-tls/key", certificates.key, check=False
    )
    assert result.returncode == 1 and "tls/cert: cannot use" in result.stderr


def test_the_socket_port_takes_only_tls_when_told_to(cluster, certificates):
    node = cluster.start(settings={"plugin/socket/SSL": True}, tls=certificates)
    secure = http(f"https://127.0.0.1:{node.socket_port}/healthz", tls=certificates.context())
    assert secure.status == 200
    with pytest.raises(ConnectionError):
        http(f"http://127.0.0.1:{node.socket_port}/healthz")


@pytest.mark.parametrize("required", [True, False])
def test_off_loopback_a_login_in_the_clear_needs_tls_required_false(
    cluster, certificates, tmp_path, required
):
    # The node stays on loopback, and is called from another address of this machine.
    addresses = run(["hostname", "-I"], check=False).stdout.split()
    source = next((address for address in addresses if "." in address), None)
    if source is None:
        pytest.skip("this machine has no IPv4 address but loopback")
    users = write_users(tmp_path / "users", joe="secret")
    settings = {"security/htpasswd": users, "tls/required": required}
    node = cluster.start("heron", RIGHTS, settings, tls=certificates)

    def status(message):
        with Raw(node.port, source).send(message) as raw:
            return raw.response()[0]

    assert status(head("GET", "/healthz")) == 200
    assert status(head("POST", "/v1/ping", basic("joe", "secret"))) == (403 if required else 200)
    assert status(head("GET", "/")) == (403 if required else 200)
    assert status(upgrade()) == (403 if required else 101)


def test_browsers_are_not_asked_for_a_certificate(cluster, certificates):
    node = cluster.start(tls=certificates)

    def is_asked(*options):
        said = run(["openssl", "s_client", "-connect", f"127.0.0.1:{node.port}", "-msg", *options])
        assert "Finished" in said.stdout
        return "CertificateRequest" in said.stdout

    assert not is_asked("-alpn", "h2,http/1.1")
    assert not is_asked("-alpn", "http/1.1", "-tls1_2")
    assert is_asked()
    assert is_asked("-alpn", "h2,http/1.1", "-enable_pha")  # As curl does.


def test_a_link_trusts_the_authorities_in_ssl_cert_file(cluster, certificates):
    rules = clusternode("heron", f"wss://localhost:{cluster.port('heron')}", master("NEWS"))
    heron = cluster.start("heron", rules, tls=certificates)
    cluster.start("frodo", rules, env={"SSL_CERT_FILE": str(certificates.ca)}).wait_for_link(heron)


@pytest.mark.parametrize("etcd_has_its_own", [False, True])
def test_a_certificate_that_etcd_would_take_is_no_users_login(
    cluster, certificates, stranger, tmp_path, etcd_has_its_own
):
    authority = stranger if etcd_has_its_own else certificates
    etcd = Etcd(cluster, authority)
    users = write_users(tmp_path / "users", joe="secret", frodo="ring")
    settings = {"security/htpasswd": users, "cluster/etcd": etcd.url}
    if etcd_has_its_own:
        settings |= {key.replace("/", "/etcd/"): it for key, it in stranger.settings().items()}
    rules = cluster.clusternode("heron", master("NEWS", group="a"))
    node = cluster.start("heron", RIGHTS + rules, settings, tls=certificates)
    wait_until(lambda: node.status(("joe", "secret"))["groups"][0].get("leader"), "a leader")

    def ping(user):
        return http(
            node.http_url + "/v1/ping", {}, tls=showing(certificates, certificates.issue(user))
        )

    assert (ping("joe").status, ping("frodo").status) == (200 if etcd_has_its_own else 401, 200)
    assert ("can write to etcd" in node.log()) != etcd_has_its_own
