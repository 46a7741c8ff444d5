"""Calls any RPC method through Hadoop's own client, as one user."""

import subprocess
from typing import Self

from harness import tools
from harness.cluster import Cluster

PROTOCOLS = {
    "client": "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB",
    "scheduler": "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB",
    "tracker": "org.apache.hadoop.yarn.server.api.ResourceTrackerPB",
    "admin": "org.apache.hadoop.yarn.server.api.ResourceManagerAdministrationProtocolPB",
    "failover": "org.apache.hadoop.ha.HAServiceProtocol",
    "node": "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB",
}


def app_id(app: str) -> str:
    """As protobuf's text."""
    _, timestamp, number = app.split("_")
    return f"{{cluster_timestamp: {timestamp} id: {int(number)}}}"


class Caller:
    """`login` is as java/caller/Caller.java takes it."""

    def __init__(self, cluster: Cluster, env: dict[str, str], *login: str) -> None:
        self.cluster = cluster
        classes = tools.compile_java(tools.INTEROP / "java/caller", tools.hadoop_classpath())
        command = [*tools.java("Caller", classes, cluster.conf, tools.hadoop_classpath()), *login]
        with (cluster.folder / "logs/callers.log").open("a") as log:
            self._process = subprocess.Popen(
                command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
            )

    def call(self, port: str, method: str, request: str = "", address: str | None = None) -> str:
        """`ok` and the reply, or `failed` and the exception."""
        host = self.cluster.url.removeprefix("http://").partition(":")[0]
        address = address or f"{host}:{self.cluster.ports[port.replace('failover', 'admin')]}"
        assert self._process.stdin and self._process.stdout
        print(PROTOCOLS[port], address, method, request, sep="\t", file=self._process.stdin, flush=True)
        while line := self._process.stdout.readline():
            if line.startswith(("ok ", "failed ")):
                return str(line)
        raise RuntimeError((self.cluster.folder / "logs/callers.log").read_text()[-4000:])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()
