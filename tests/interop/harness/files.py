"""Where jobs keep their files: a local folder, or a stock HDFS of one NameNode and one DataNode."""

import getpass
import json
import urllib.request
from typing import Any

from harness import tools
from harness.cluster import DIRECT, Cluster
from harness.conf import Properties, add_properties, free_port, write_properties
from harness.process import Daemon, run


class LocalFiles:
    def __init__(self, cluster: Cluster) -> None:
        self.root = cluster.open_folder("files")

    def uri(self, name: str) -> str:
        return (self.root / name).as_uri()

    def write(self, name: str, text: str) -> None:
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def read(self, name: str) -> str:
        return (self.root / name).read_text()


class Hdfs:
    """Started as it is made, as the cluster's default file system. It checks permissions."""

    def __init__(self, cluster: Cluster, more_core: Properties | None = None, more: Properties | None = None) -> None:
        self.cluster = cluster
        self.root = f"hdfs://127.0.0.1:{free_port()}"
        self.web = f"127.0.0.1:{free_port()}"
        add_properties(cluster.conf / "core-site.xml", {"fs.defaultFS": self.root, **(more_core or {})})
        ports = {f"datanode.{key}": f"127.0.0.1:{free_port()}" for key in ("address", "ipc.address", "http.address")}
        site = {**ports, "namenode.http-address": self.web, "datanode.hostname": "127.0.0.1", "replication": 1}
        write_properties(
            cluster.conf / "hdfs-site.xml", {**{f"dfs.{key}": value for key, value in site.items()}, **(more or {})}
        )
        # The daemons insist on folders for their web pages, which the jar does not hold.
        for pages in ("hdfs", "datanode", "static"):
            (cluster.conf / "webapps" / pages).mkdir(parents=True)

        run([*self.java("server.namenode.NameNode"), "-format", "-nonInteractive"], cluster.env)
        cluster.start("namenode", self.java("server.namenode.NameNode"))
        cluster.start("datanode", self.java("server.datanode.DataNode")).wait_for("the DataNode", self._has_room)

    def java(self, main: str) -> list[str]:
        jars = (f"{tools.installed('hdfs/lib')}/*", tools.hadoop_classpath())
        return tools.java(f"org.apache.hadoop.hdfs.{main}", self.cluster.conf, *jars)

    def make_folder(self, name: str, mode: str) -> None:
        self._open(name, f"op=MKDIRS&permission={mode}", "PUT").close()

    def _has_room(self) -> bool:
        with DIRECT.open(f"http://{self.web}/jmx?qry=Hadoop:service=NameNode,name=FSNamesystem", timeout=60) as reply:
            return any(bean["CapacityRemaining"] > 0 for bean in json.load(reply)["beans"])

    def _open(self, name: str, query: str, method: str = "GET") -> Any:
        url = f"http://{self.web}/webhdfs/v1/{name}?user.name={getpass.getuser()}&{query}"
        return DIRECT.open(urllib.request.Request(url, method=method), timeout=60)

    def uri(self, name: str) -> str:
        return f"{self.root}/{name}"

    def write(self, name: str, text: str) -> None:
        with self._open(name, "op=CREATE&noredirect=true", "PUT") as reply:
            datanode = json.load(reply)["Location"]
        DIRECT.open(urllib.request.Request(datanode, text.encode(), method="PUT"), timeout=60).close()

    def status(self, name: str) -> Any:
        with self._open(name, "op=GETFILESTATUS") as reply:
            return json.load(reply)["FileStatus"]

    def read(self, name: str) -> str:
        with self._open(name, "op=OPEN") as reply:
            text: str = reply.read().decode()
        return text


Files = LocalFiles | Hdfs


def start_kms(cluster: Cluster, more: Properties | None = None) -> tuple[Daemon, int]:
    """A stock key server that lets anybody use any key, and its port.

    `more` adds to kms-site.xml, without `hadoop.kms.`.
    """
    port, uses = free_port(), ("MANAGEMENT", "GENERATE_EEK", "DECRYPT_EEK", "READ")
    own = {
        "http.host": "127.0.0.1",
        "http.port": port,
        "key.provider.uri": f"jceks://file@{cluster.folder}/keys",
        **(more or {}),
    }
    write_properties(cluster.conf / "kms-site.xml", {f"hadoop.kms.{key}": value for key, value in own.items()})
    write_properties(cluster.conf / "kms-acls.xml", {"whitelist.key.acl." + use: "*" for use in uses})
    main, jars = "org.apache.hadoop.crypto.key.kms.server.KMSWebServer", f"{tools.installed('kms/lib')}/*"
    flags = (
        f"-Dkms.config.dir={cluster.conf}",
        f"-Dkms.log.dir={cluster.folder}/logs",
        f"-Dlog4j.configuration={(cluster.conf / 'log4j.properties').as_uri()}",
    )
    return cluster.start("kms", tools.java(main, cluster.conf, jars, tools.hadoop_classpath(), flags=flags)), port
