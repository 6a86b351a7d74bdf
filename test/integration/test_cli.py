"""The `blaster` command: its words, its output and its exit status."""

import json
import os
import pty
import re
import shlex
import sqlite3
import subprocess

import pytest

from support import BIN, Certificates, blaster, clusternode, free_port, master, wait_until


def records(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def on_terminal(*arguments, typed=None):
    """What the command shows on a terminal of its own. `typed` answers a prompt."""
    pid, terminal = pty.fork()
    if pid == 0:
        os.execv(BIN / "blaster", ["blaster", *map(str, arguments)])
    shown = b""
    with open(terminal, "r+b", buffering=0) as screen, pytest.raises(OSError):
        while True:  # Reading fails once the command has ended.
            shown += screen.read(4096)
            if typed and shown.endswith(b": "):
                screen.write(typed + b"\n")
    assert os.waitpid(pid, 0)[1] == 0, shown
    return shown.decode()


def secured(cluster, tmp_path, **options):
    users = tmp_path / "users"
    blaster("passwd", users, "joe", input="sésame\r\n")
    settings = {"security/htpasswd": users, "security/read[joe]": "*"}
    return cluster.start(settings=settings, **options)


def test_every_command_has_help_whose_examples_parse():
    nowhere = {"BLASTER_URL": f"ws://127.0.0.1:{free_port()}"}
    commands = re.findall(r"^  ([a-z]+)(?:, [a-z]+)? {3,}", blaster("--help").stdout, re.M)
    assert {"pub", "work", "query", "backup"} < set(commands)
    for command in set(commands) - {"passwd", "token", "backup", "completion", "work"}:
        examples = re.findall(
            rf"^  blaster ({command}\b[^<>&\n]*)", blaster(command, "-h").stdout, re.M
        )
        assert examples, command
        for example in examples:
            result = blaster(*shlex.split(example), env=nowhere, check=False)
            assert result.returncode == 3, result
            assert f"no node answers at {nowhere['BLASTER_URL']}" in result.stderr


@pytest.mark.parametrize(
    "words, advice",
    [
        ("", "blaster --help"),
        ("pubb t x", "did you mean pub?"),
        ("pub t x --tll 1", "did you mean --ttl?"),
        ("pub", "TOPIC is missing"),
        ("pub t two words", "one word too many"),
        ("pub t x --ttl soon", '--ttl: "soon" is not a time'),
        ("enqueue q x --priority 1.5", "not a whole number"),
        ("work q", "PROGRAM... is missing"),
        ("work q -- ./no-such-program", "cannot run ./no-such-program"),
        ("query r {}", '"where" must be'),
        ("ping --url localhost", "ws://HOST:PORT"),
    ],
)
def test_bad_usage_says_what_to_do(words, advice):
    nowhere = {"BLASTER_URL": f"ws://127.0.0.1:{free_port()}"}
    result = blaster(*words.split(), env=nowhere, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert advice in result.stderr


def test_bash_completes_commands_and_their_options():
    def complete(line):
        script = 'source <("$0" completion bash); COMP_LINE=$1 COMP_POINT=${#1}'
        script += '; _blaster blaster "${1##* }"; echo "${COMPREPLY[@]}"'
        return subprocess.check_output(["bash", "-c", script, BIN / "blaster", line], text=True)

    assert complete("blaster --user pub enq") == "enqueue\n"
    assert complete("blaster --url ws://a:1 enqueue q --max") == "--max-attempts\n"


def test_payloads_pass_through_pipes_unchanged(node):
    payload = bytes(range(256)) * 1000
    node.blaster("pub", "blob", input=payload, text=False)
    assert node.blaster("get", "blob", text=False).stdout == payload
    assert node.blaster("sub", "blob", "--count", 1, "--raw", text=False).stdout == payload
    for words in (["[1,2]"], [""], ["status"], ["-5"], ["--", "--json"]):
        node.blaster("pub", "word", *words)
        assert node.blaster("get", "word").stdout == words[-1]


def test_options_go_before_or_after_the_command_and_json_is_the_protocols(node):
    fields = ["--header", "a=b=c", "--header", "d=", "--content-type", "x/y"]
    [reply] = records(blaster("--json", "pub", "t", "hi", *fields, "--url", node.url))
    dead_first = f"ws://127.0.0.1:{free_port()},{node.url}"
    [event] = records(blaster("sub", "--count=1", "--json", env={"BLASTER_URL": dead_first}))
    assert (reply["state"], event["seq"]) == ("committed", reply["seq"])
    assert (event["headers"], event["contentType"]) == ({"a": "b=c", "d": ""}, "x/y")
    assert "node: heron" in node.blaster("status").stdout
    assert "messageBytes: 16777216" in node.blaster("hello").stdout
    assert node.blaster("erase", "t").stdout == "erased: 1\n"
    assert node.blaster("get", "t", check=False).returncode == 4


def test_a_terminal_is_shown_no_control_characters(node):
    node.blaster("pub", "t", input=b"\x1b[2J\xc2\x9b\xff\xc3\xa9", text=False)
    assert on_terminal("get", "t", "--url", node.url) == "\\u001b[2J\\u009b\\xffé\r\n"


def test_a_durable_sub_goes_on_where_it_stopped(node):
    sub = ("sub", "t", "--durable", "d", "--count", 1)
    node.blaster("pub", "t", "0")
    assert node.blaster(*sub).stdout == "0\n"
    node.blaster("pub", "t", "--lines", "-", input="1\n2\n3\n")
    assert [node.blaster(*sub).stdout for _ in range(2)] == ["1\n", "2\n"]
    node.blaster("unsubscribe", "d")
    assert records(node.blaster("list", "durables", "--json"))[0]["items"] == []


def test_an_inbox_message_is_done_once_printed(node):
    for text in ("one", "two"):
        node.blaster("send", "client/joe", "note", text)
        assert node.blaster("inbox", "--user", "joe", "--count", 1).stdout == text + "\n"


@pytest.mark.parametrize(
    "content", ["a\né b\nc\n", "\ufeffa\r\né b\r\n\r\nc", "a\ré b\rc\r", "\n\na\né b\nc\n \t\n"]
)
def test_a_file_of_lines_reads_the_same_however_it_was_saved(node, tmp_path, content):
    (tmp_path / "jobs").write_bytes(content.encode())
    for _ in range(2):
        node.blaster("enqueue", "q", "--lines", tmp_path / "jobs", "--dedupe", "load")
    jobs = node.client().call("pull", queue="q", max=10)["jobs"]
    assert [job["data"] for job in jobs] == ["a", "é b", "c"]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_unconfirmed_lines_come_whole_and_in_order(node, tmp_path, end):
    lines = [f"{number}:" + "x" * (number % 700) for number in range(3000)]
    (tmp_path / "lines").write_bytes(end.join(lines).encode())
    client = node.client()
    client.call("subscribe", sub="s", topic="t")
    result = node.blaster("pub", "t", "--lines", tmp_path / "lines", "--unconfirmed")
    assert "3000 lines were sent" in result.stderr
    assert [client.event()["data"] for _ in lines] == lines


def test_an_unconfirmed_publish_that_is_refused_fails_the_command(node):
    node.blaster("pub", "t", "kept", "--unconfirmed")
    assert node.blaster("get", "t").stdout == "kept"
    for words, cause in [(["t/#", "x"], "was refused"), (["t", "x", "--dedupe", "k"], "--dedupe")]:
        result = node.blaster("pub", *words, "--unconfirmed", check=False)
        assert (result.returncode, cause in result.stderr) == (2, True), result


def test_spaces_at_the_end_of_a_line_are_kept_and_pointed_out(node):
    assert "see line 2" in node.blaster("pub", "t", "--lines", "-", input="a\nb \n").stderr
    assert node.blaster("get", "t").stdout == "b "


@pytest.mark.parametrize("dirty", [False, True])
def test_sub_moves_to_the_next_url_and_prints_each_message_once(cluster, dirty):
    topology = cluster.clusternode("heron", master("NEWS", dirtyRead=dirty))
    heron = cluster.start("heron", topology)
    link, door = cluster.proxy("heron"), cluster.proxy("frodo")
    remote = clusternode("heron", link.url, master("NEWS", dirtyRead=dirty))
    frodo = cluster.start("frodo", remote + cluster.clusternode("frodo"))
    frodo.wait_for_link(heron)
    heron.blaster("pub", "t", "0", "--domain", "NEWS")
    words = ("sub", "t", "--domain", "NEWS", "--count", 5, "--url", f"{door.url},{heron.url}")
    sub = cluster.spawn(BIN / "blaster", *words)
    sub.wait_for_log("0\n")
    link.cut()
    frodo.wait_for_link(heron, "down")
    frodo.blaster("pub", "t", "--lines", "-", "--domain", "NEWS", input="1\n2\n3\n")
    if dirty:
        sub.wait_for_log("3\n")
    door.cut()
    link.heal()
    wait_until(lambda: heron.blaster("get", "t", "--domain", "NEWS").stdout == "3")
    heron.blaster("pub", "t", "4", "--domain", "NEWS")
    assert sub.wait() == 0
    assert [line for line in sub.log().splitlines() if "connect" not in line] == list("01234")


def test_a_write_whose_answer_is_lost_takes_effect_once(cluster, node, tmp_path):
    os.mkfifo(tmp_path / "jobs")
    proxy = cluster.proxy(node.id)
    load = cluster.spawn(BIN / "blaster", "enqueue", "q", "--lines", "jobs", "--url", proxy.url)
    with open(tmp_path / "jobs", "w") as jobs:  # Opens once the command has connected.
        node.pause()
        sent = proxy.bytes_up
        jobs.write("a\n")
    wait_until(lambda: proxy.bytes_up > sent)
    proxy.cut()
    node.resume()
    wait_until(lambda: node.post("stats", queue="q").json["ready"] == 1)
    proxy.heal()
    assert load.wait() == 0
    assert node.post("stats", queue="q").json["ready"] == 1


def test_a_load_that_stops_says_where(cluster):
    node = cluster.start(settings={"limits/messageBytes": 1024})
    load = ("enqueue", "q", "--lines", "-")
    result = node.blaster(*load, input="a\n\nb\n" + "x" * 1025 + "\nc\n", check=False)
    assert result.returncode == 1
    assert re.search("line 4 .*2 lines were taken, the last being line 3", result.stderr)
    result = node.blaster(*load, input="a\nb\n".encode("utf-16"), text=False, check=False)
    assert b"save it as UTF-8" in result.stderr
    assert node.client().call("stats", queue="q")["ready"] == 2


def test_a_lease_outlives_the_command_that_took_it(node):
    job = node.blaster("enqueue", "q", "x", "--priority", "-3").stdout.strip()
    [pulled] = records(node.blaster("pull", "q", "--json"))[0]["jobs"]
    assert (pulled["job"], pulled["priority"]) == (job, -3)
    node.blaster("extend", pulled["receipt"], "--lease", "1h")
    assert "leased: 1\n" in node.blaster("stats", "q").stdout
    node.blaster("done", pulled["receipt"])
    assert "leased: 0\n" in node.blaster("stats", "q").stdout
    node.blaster("elect", "e", "--candidate", "ann", "--lease", "1h")
    lost = node.blaster("elect", "e", "--candidate", "joe", check=False)
    assert (lost.returncode, "leader: ann" in lost.stdout) == (7, True)


def test_a_query_is_printed_to_its_last_page(node):
    ids = [f"{number:04}" for number in range(2500)]
    node.blaster("register", "r", "All", *ids)
    node.blaster("register", "r", "Age", "0001", "--value", "30")
    assert node.blaster("query", "r", "All").stdout.split() == ids
    assert node.blaster("query", "r", "Age", "--from", "4").stdout == "0001\n"
    assert node.blaster("query", "r", '{"not":"Age"}', "--count").stdout == "2499\n"


def test_ephemeral_ids_come_back_after_a_restart_and_go_with_the_command(cluster, node):
    words = ("register", "r", "Up", "me", "--ephemeral", "--url", node.url)
    member = cluster.spawn(BIN / "blaster", *words)
    member.wait_for_log("added: 1")
    node.restart()
    member.wait_for_log("connected to")
    wait_until(lambda: node.post("query", registry="r", where="Up").json.get("ids") == ["me"])
    assert member.stop() == 0
    wait_until(lambda: not node.post("query", registry="r", where="Up").json.get("ids"))


def test_passwd_changes_one_line_of_a_private_file(tmp_path):
    users = tmp_path / "users"
    users.write_bytes(b"\xef\xbb\xbf# staff\r\njoe:old\r\njoey:kept")
    assert "secret" not in on_terminal("passwd", users, "joe", typed=b"secret")
    assert re.fullmatch(r"# staff\njoe:\$2y\$10\$\S{53}\njoey:kept\n", users.read_text())
    assert users.stat().st_mode & 0o777 == 0o600
    for user, password in (("a:b", "x"), ("a\nb", "x"), ("ann", ""), ("ann", "x" * 73)):
        assert blaster("passwd", users, user, input=password, check=False).returncode == 2
    blaster("passwd", users, "joe", "--delete")
    assert users.read_text() == "# staff\njoey:kept\n"
    assert list(tmp_path.iterdir()) == [users]


def test_the_password_comes_from_the_environment_or_a_prompt(cluster, tmp_path):
    node = secured(cluster, tmp_path)

    def status(password, *words):
        env = {"BLASTER_USER": "joe", "BLASTER_PASSWORD": password}
        return node.blaster(*words, env=env, check=False).returncode

    assert (status("sésame", "get"), status("sésame", "hello")) == (0, 0)
    assert (status("wrong", "get"), status("sésame", "pub", "t", "x")) == (5, 5)
    assert status("sésame", "backup", tmp_path / "copy") == 5
    assert not list(tmp_path.glob("copy*"))
    shown = on_terminal("ping", "--user", "joe", "--url", node.url, typed="sésame".encode())
    assert shown.strip() == "Password for joe:"


def test_tls_checks_the_authority_and_the_name_and_offers_a_certificate(cluster, tmp_path):
    authority = Certificates(tmp_path / "ca")
    authority.cert, authority.key = authority.issue("node", hosts="IP:127.0.0.1")
    node = secured(cluster, tmp_path, tls=authority)
    cert, key = authority.issue("joe")
    node.blaster("get", "--ca", authority.ca, "--cert", cert, "--key", key)
    stranger = Certificates(tmp_path / "other").ca
    assert "certificate is refused" in node.blaster("get", "--ca", stranger, check=False).stderr
    by_name = blaster(
        "get", "--url", f"wss://localhost:{node.port}", "--ca", authority.ca, check=False
    )
    assert "hostname mismatch" in by_name.stderr


def test_a_backup_is_whole_or_absent(cluster, node, tmp_path):
    node.blaster("pub", "big", input="x" * 3_000_000)
    copy = tmp_path / "copy.db"
    proxy = cluster.proxy(node.id)
    proxy.throttle(1_000_000)
    backup = cluster.spawn(BIN / "blaster", "backup", copy, "--url", proxy.url)
    wait_until(lambda: proxy.bytes_down > 10_000)
    proxy.cut()
    assert backup.wait() == 6
    assert not list(tmp_path.glob("copy*"))
    node.blaster("backup", copy)
    assert sqlite3.connect(copy).execute("pragma integrity_check").fetchall() == [("ok",)]
    assert copy.stat().st_size > 3_000_000
