"""Heddle's messages are written by hand. These tests hold them against the descriptors in Hadoop's jars."""

from collections import defaultdict, namedtuple

import pytest

from harness import tools
from harness.process import run

Field = namedtuple("Field", "name label kind type_name default")
# Stands for any message of which Heddle reads and writes no field.
# Fields from this number on are Heddle's own, and Hadoop passes over them.
FIRST_OWN_FIELD = 1000
EMPTY = "empty"


def plain(name):
    """A name without what differs between the languages: case, underscores and Hadoop's `Proto` ending."""
    return name.removesuffix("Proto").replace("_", "").lower()


class Tables:
    def __init__(self, command):
        self.messages, self.enums, self.methods = defaultdict(dict), defaultdict(dict), {}
        for line in run(command, {}).stdout.splitlines():
            match line.split("\t"):
                case ["field", message, number, name, label, kind, type_name, default]:
                    kind = kind.lower().replace("enumeration", "enum")
                    type_name = plain(type_name) if kind in ("enum", "message") else ""
                    field = Field(plain(name), label.lower(), kind, type_name, default)
                    self.messages[plain(message)][int(number)] = field
                case ["value", enum, number, name]:
                    self.enums[plain(enum)][int(number)] = plain(name)
                case ["method", protocol, name, request, response]:
                    self.methods[protocol, name] = (plain(request), plain(response))
                case _:
                    raise ValueError(line)


@pytest.fixture(scope="module")
def ours():
    tables = Tables([tools.binary("heddle-wire-tables")])
    assert len(tables.messages) > 100 and len(tables.enums) > 20 and len(tables.methods) > 40
    return tables


@pytest.fixture(scope="module")
def hadoops(ours):
    classes = tools.compile_java(tools.INTEROP / "java/descriptors", tools.hadoop_classpath())
    protocols = {protocol for protocol, _ in ours.methods}
    return Tables([*tools.java("Descriptors", classes, tools.hadoop_classpath()), *protocols])


def default_of(field, tables):
    if field.kind == "enum":
        values = tables.enums[field.type_name]
        return next(number for number, name in values.items() if not field.default or name == plain(field.default))
    return {"0": "", "false": ""}.get(field.default, field.default)


def test_every_field_has_hadoops_number_name_type_label_and_default(ours, hadoops):
    labels = {"required": {"always"}, "optional": {"always", "optional"}, "repeated": {"repeated"}}
    for message, fields in ours.messages.items():
        for number, field in fields.items():
            where = f"{message}.{number}"
            if number >= FIRST_OWN_FIELD:
                assert number not in hadoops.messages[message] and field.label == "optional", where
                continue
            theirs = hadoops.messages[message][number]
            assert (field.name, field.kind) == (theirs.name, theirs.kind), where
            assert field.type_name in (theirs.type_name, EMPTY), where
            assert field.label in labels[theirs.label], where
            assert default_of(field, ours) == default_of(theirs, hadoops), where


def test_no_field_that_hadoop_requires_is_left_out(ours, hadoops):
    def required(message):
        return {number for number, field in hadoops.messages[message].items() if field.label == "required"}

    for message, fields in ours.messages.items():
        assert required(message) <= fields.keys(), message
    for method, messages in ours.methods.items():
        for mine, theirs in zip(messages, hadoops.methods[method], strict=True):
            assert mine != EMPTY or not required(theirs), method


def test_every_enumeration_has_exactly_hadoops_values(ours, hadoops):
    for enum, values in ours.enums.items():
        theirs = hadoops.enums[enum]
        assert values.keys() == theirs.keys(), enum
        for number, name in values.items():
            assert theirs[number].endswith(name), f"{enum}.{number}"


def test_every_method_takes_and_gives_hadoops_messages(ours, hadoops):
    for method, messages in ours.methods.items():
        for mine, theirs in zip(messages, hadoops.methods[method], strict=True):
            assert mine in (theirs, EMPTY), method
