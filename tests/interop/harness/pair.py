"""Two servers that fail over, on one ZooKeeper. They use the same ports, on addresses of their own."""

import json
from pathlib import Path
from urllib.request import Request

from harness import tools
from harness.cluster import ADDRESS_KEYS, CAPACITY, DIRECT, Cluster
from harness.conf import Properties, add_properties
from harness.link import Link
from harness.process import Daemon, wait_for
from harness.zookeeper import ZooKeeper

HOSTS = {"rm1": "127.0.0.2", "rm2": "127.0.0.3"}
LOCK = "/yarn-leader-election/pair/ActiveStandbyElectorLock"
STORE = "/rmstore/heddle-pair"
HADOOP_STORE = "/rmstore/ZKRMStateRoot"
MANUAL = {"yarn.resourcemanager.ha.automatic-failover.enabled": False}


class Pair(Cluster):
    """`url` is the first server's until `leader` has found another.

    `routes` has each server's link to each of the `ensemble`. `zookeeper` and `links` are the first of those.
    """

    def __init__(
        self,
        folder: Path,
        site: Properties | None = None,
        session_ms: int = 3000,
        zookeepers: int = 1,
        tick_ms: int = 500,
        zookeeper_flags: tuple[str, ...] = (),
        scheduler: str = CAPACITY,
    ) -> None:
        super().__init__(folder, scheduler, site)
        self.ensemble = ZooKeeper.ensemble(self, zookeepers, tick_ms, zookeeper_flags)
        self.routes = {name: [Link(server.port) for server in self.ensemble] for name in HOSTS}
        self.zookeeper, self.links = self.ensemble[0], {name: links[0] for name, links in self.routes.items()}
        self.servers: dict[str, Daemon] = {}
        self.url = self.url_of("rm1")
        self.failover: Properties = {
            "yarn.resourcemanager.ha.enabled": True,
            "yarn.resourcemanager.ha.rm-ids": ",".join(HOSTS),
            "yarn.resourcemanager.cluster-id": "pair",
            "yarn.resourcemanager.recovery.enabled": True,
            "yarn.resourcemanager.store.class": "org.apache.hadoop.yarn.server.resourcemanager.recovery.ZKRMStateStore",
            "hadoop.zk.address": ",".join(server.address for server in self.ensemble),
            "hadoop.zk.timeout-ms": session_ms,
            **{f"yarn.resourcemanager.hostname.{name}": host for name, host in HOSTS.items()},
            **{
                f"{key}.{name}": f"{host}:{self.ports[port]}"
                for port, key in ADDRESS_KEYS.items()
                for name, host in HOSTS.items()
            },
        }
        self.site.update(self.failover)
        self._add_failover()

    def _add_failover(self) -> None:
        add_properties(self.conf / "yarn-site.xml", self.failover)

    def url_of(self, name: str) -> str:
        return f"http://{HOSTS[name]}:{self.ports['web']}"

    def prepare_load_test(self, scheduler: str, *flags: str) -> list[str]:
        own = ["--patience=1m", f"--standby={HOSTS['rm2']}"]
        tester = super().prepare_load_test(scheduler, *own, *flags)
        self._add_failover()
        return tester

    def start_server(self, name: str, *flags: str, cuttable: bool = True) -> Daemon:
        addresses = ",".join(link.address for link in self.routes[name])
        own = [f"-Dhadoop.zk.address={addresses}"] if cuttable else []
        return self._start_as(name, [str(tools.binary()), "serve", "--data", str(self.folder / name), *own, *flags])

    def start_stock_server(self, name: str, heap_mb: int = 1024) -> Daemon:
        return self._start_as(name, self.resourcemanager_command(heap_mb))

    def _start_as(self, name: str, command: list[str]) -> Daemon:
        self.servers[name] = self.start(name, [*command, f"-Dyarn.resourcemanager.ha.id={name}"])
        self.servers[name].wait_for(f"{name} to answer", lambda: self.state(name))
        return self.servers[name]

    def start_both(self, *flags: str) -> None:
        """The first leads, if failover is automatic."""
        self.start_server("rm1", *flags)
        wait_for("rm1 to join the election", lambda: "CONNECTED" in self.info("rm1")["haZooKeeperConnectionState"])
        self.start_server("rm2", *flags)

    def start_hadoop_then_heddle(self) -> None:
        """Hadoop is rm1, and leads."""
        self.start_stock_server("rm1")
        if MANUAL.items() <= self.site.items():
            self.heddle("rmadmin", "-transitionToActive", "rm1")
        self.leader(("rm1",))
        self.start_server("rm2", cuttable=False)

    def hand_over(self, to: str) -> None:
        (other,) = HOSTS.keys() - {to}
        self.heddle("rmadmin", "-transitionToStandby", other, "--forcemanual")
        self.heddle("rmadmin", "-transitionToActive", to, "--forcemanual")
        self.leader((to,))
        wait_for(f"{other} to stand by", lambda: self.state(other) == "STANDBY")

    def crash_over(self, to: str) -> None:
        """Kills the other server, and starts it again once `to` leads."""
        (other,) = HOSTS.keys() - {to}
        self.servers[other].crash()
        self.leader((to,))
        self._start_as(other, self.servers[other].command[:-1])

    def info(self, name: str) -> dict[str, str]:
        with DIRECT.open(Request(f"{self.url_of(name)}/ws/v1/cluster/info", headers=self.headers), timeout=1) as reply:
            info: dict[str, str] = json.load(reply)["clusterInfo"]
        return info

    def state(self, name: str) -> str | None:
        """None if it does not answer."""
        try:
            return self.info(name)["haState"]
        except OSError:
            return None

    def leader(self, among: tuple[str, ...] = tuple(HOSTS), seconds: float = 60) -> str:
        name = wait_for("a leader", lambda: next((it for it in among if self.state(it) == "ACTIVE"), None), seconds)
        self.url = self.url_of(name)
        return name

    def submit(self, body: object = None) -> str:
        app: str = json.loads(self.http("/heddle/v1/submissions", "POST", body or {}))["app"]
        return app

    def stop(self) -> None:
        super().stop()
        for links in self.routes.values():
            for link in links:
                link.close()
