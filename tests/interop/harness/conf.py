"""Ports and Hadoop configuration files."""

import socket
from collections.abc import Mapping
from pathlib import Path
from xml.sax.saxutils import escape

Properties = Mapping[str, object]

_handed_out: set[int] = set()


def free_port() -> int:
    """A loopback port that nothing listens on and that this process has not been given before."""
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port: int = probe.getsockname()[1]
        if port not in _handed_out:
            _handed_out.add(port)
            return port


def properties_xml(properties: Properties) -> str:
    lines = ['<?xml version="1.0"?>', "<configuration>"]
    for name, value in properties.items():
        text = str(value).lower() if isinstance(value, bool) else str(value)
        lines += ["  <property>", f"    <name>{escape(name)}</name>", f"    <value>{escape(text)}</value>"]
        lines += ["  </property>"]
    return "\n".join([*lines, "</configuration>", ""])


def add_properties(path: Path, properties: Properties) -> None:
    """They beat those that the file has."""
    before = path.read_text().partition("</configuration>")[0]
    path.write_text(before + properties_xml(properties).partition("<configuration>")[2])


def write_properties(path: Path, properties: Properties) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(properties_xml(properties), encoding="utf-8")
