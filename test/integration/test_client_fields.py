"""Each client, and the command, has every op and field of the protocol under the same name."""

import inspect
import re

import pytest

import blaster_client
from support import ROOT, blaster

# The clients log in, name their subscriptions and run the worker loop by themselves.
MANAGED_OPS = {"hello", "ack", "worker"}
MANAGED_FIELDS = {
    "subscribe": {"sub", "progress"},
    "unsubscribe": {"sub", "drop"},
    "inbox": {"stop"},
}


def public_ops():
    table = (ROOT / "client/wire/op_fields.cpp").read_text()
    rows = re.findall(r'\{Op::(\w+?)(?:_ids)?,((?:\s*"[^"]*",?)+)\}', table)
    ops = {op.replace("remove", "delete"): set(re.findall(r"\w+", names)) for op, names in rows}
    assert len(ops) == table.count("{Op::") > 30
    return {op: ops[op] - MANAGED_FIELDS.get(op, set()) for op in ops if op not in MANAGED_OPS}


OPS = public_ops()


def missing(names_of):
    lacking = {op: {it for it in OPS[op] if it not in names_of(op)} for op in OPS}
    return {op: fields for op, fields in lacking.items() if fields}


def in_camel_case(names):
    return {re.sub(r"[_-](\w)", lambda letter: letter[1].upper(), name) for name in names}


@pytest.mark.parametrize("client", [blaster_client.Client, blaster_client.blocking.Client])
def test_python_has_them(client):
    def keywords(op):
        return inspect.signature(getattr(client, op)).parameters

    assert missing(keywords) == {"query": {"count"}} and client.count


def test_the_types_of_javascript_have_them():
    folder = ROOT / "client/js/src"
    types = (folder / "protocol.ts").read_text() + (folder / "options.ts").read_text()
    types = re.sub(r"/\*.*?\*/|//[^\n]*", "", types, flags=re.S)
    definitions = dict(re.findall(r"^export \w+ (\w+)(.*?)(?=^export|\Z)", types, re.M | re.S))
    methods = (folder / "client.js").read_text().split("\n\n")

    def members(text):
        named = set(re.findall(r"\b[A-Z]\w+", text)) & definitions.keys() - {"Where"}
        return set(re.findall(r"(\w+)\??:", text)).union(
            *(members(definitions[it]) for it in named)
        )

    def fields(op):
        [method] = [it for it in methods if re.search(rf"^  (async )?{op}\(", it, re.M)]
        return members(" ".join(re.findall(r"@param (.*)", method)))

    assert missing(fields) == {"query": {"count"}}


def test_cpp_has_them():
    calls = (ROOT / "client/calls.hpp").read_text()
    structs = re.findall(
        r"(?:BLASTER_CALL\(|= Op::)(\w+?)(?:_ids)?[,;](.*?)^};", calls, re.M | re.S
    )
    bodies = {op.replace("remove", "delete"): body for op, body in reversed(structs)}
    request_of = (ROOT / "client/convert.hpp").read_text().split("Answer answer_of")[0]
    carried = set(re.findall(r"[(.](\w+)\)", request_of))

    def members(op):
        return in_camel_case(carried.intersection(re.findall(r"(\w+)(?: = .*)?;", bodies[op])))

    assert missing(members) == {}


def test_the_command_has_them():
    other_names = {
        "header": "headers",
        "transient": "persistent",
        "jobKey": "key",
        "owner": "user",
        "replyTo": "to",
        "result": "data",
    }

    def words(op):
        text = blaster(op, "--help").stdout
        operands = re.findall(r"\b[A-Z][A-Z_]+\b", re.search("Usage: .*", text)[0])
        names = in_camel_case(
            [*re.findall(r"--(?:no-)?([a-z-]+)", text), *map(str.lower, operands)]
        )
        plurals = {name + "s" for name in names}
        return names | plurals | {other_names.get(name) for name in names} | {"domain"}

    assert missing(words) == {}
