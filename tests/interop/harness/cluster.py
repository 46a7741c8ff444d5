"""One configuration folder on free loopback ports, and the daemons and clients that read it."""

import json
import os
import shutil
import socket
import subprocess
import urllib.request
from pathlib import Path
from typing import Any, Self

from harness import tools
from harness.conf import Properties, free_port, write_properties
from harness.process import Daemon, run, wait_for

_SCHEDULERS = "org.apache.hadoop.yarn.server.resourcemanager.scheduler"
FIFO = f"{_SCHEDULERS}.fifo.FifoScheduler"
CAPACITY = f"{_SCHEDULERS}.capacity.CapacityScheduler"
FAIR = f"{_SCHEDULERS}.fair.FairScheduler"
SCHEDULERS = {"fifo": FIFO, "capacity": CAPACITY, "fair": FAIR}

ADDRESS_KEYS = {
    "client": "yarn.resourcemanager.address",
    "scheduler": "yarn.resourcemanager.scheduler.address",
    "tracker": "yarn.resourcemanager.resource-tracker.address",
    "admin": "yarn.resourcemanager.admin.address",
    "web": "yarn.resourcemanager.webapp.address",
}
ONE_QUEUE: Properties = {"root.queues": "default", "root.default.capacity": 100, "maximum-am-resource-percent": 1}

# What Hadoop's `yarn` script runs for each command. The script itself is not published with the jars.
_YARN_CLASSES = {
    "application": "ApplicationCLI",
    "applicationattempt": "ApplicationCLI",
    "container": "ApplicationCLI",
    "node": "NodeCLI",
    "queue": "QueueCLI",
    "cluster": "ClusterCLI",
    "rmadmin": "RMAdminCLI",
    "top": "TopCLI",
    "logs": "LogsCLI",
}
UNIT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Cluster:
    """Writes `folder/conf`; logs go to `folder/logs`. Leaving the `with` block stops every daemon started here.

    `site` adds to yarn-site.xml. `capacity` is capacity-scheduler.xml, without the `yarn.scheduler.capacity.` prefix.
    `allocations` is the text of fair-scheduler.xml.
    """

    def __init__(
        self,
        folder: Path,
        scheduler: str = CAPACITY,
        site: Properties | None = None,
        capacity: Properties = ONE_QUEUE,
        allocations: str = "<allocations/>",
    ) -> None:
        self.folder = folder.resolve()
        self.conf = self.folder / "conf"
        self.ports = {name: free_port() for name in ADDRESS_KEYS}
        self.url = f"http://127.0.0.1:{self.ports['web']}"
        self.daemons: list[Daemon] = []
        self.client_prefix: list[str] = []
        # For every process, and for every request of `http`.
        self.more_env: dict[str, str] = {}
        self.headers: dict[str, str] = {}
        self.site: dict[str, object] = {
            **{key: f"127.0.0.1:{self.ports[name]}" for name, key in ADDRESS_KEYS.items()},
            "yarn.resourcemanager.hostname": "127.0.0.1",
            "yarn.resourcemanager.scheduler.class": scheduler,
            "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 250,
            "yarn.resourcemanager.connect.max-wait.ms": 30000,
            "yarn.resourcemanager.connect.retry-interval.ms": 500,
            **(site or {}),
        }
        write_properties(self.conf / "yarn-site.xml", self.site)
        write_properties(self.conf / "core-site.xml", {"hadoop.tmp.dir": self.folder / "tmp"})
        shutil.copy(Path(__file__).with_name("log4j.properties"), self.conf)
        (self.conf / "hadoop-env.sh").write_text(f"export JAVA_HOME={tools.installed('java')}\n")
        if scheduler == CAPACITY:
            self.write_capacity(capacity)
        if scheduler == FAIR:
            (self.conf / "fair-scheduler.xml").write_text(allocations, encoding="utf-8")

    def write_capacity(self, properties: Properties) -> None:
        prefixed = {f"yarn.scheduler.capacity.{key}": value for key, value in properties.items()}
        write_properties(self.conf / "capacity-scheduler.xml", prefixed)

    @property
    def env(self) -> dict[str, str]:
        return {"HADOOP_CONF_DIR": str(self.conf), "JAVA_HOME": str(tools.installed("java")), **self.more_env}

    def start(self, name: str, command: list[str], env: dict[str, str] | None = None) -> Daemon:
        """Starts any background process, to be stopped with the cluster."""
        daemon = Daemon(command, self.folder / "logs" / f"{name}.log", {**self.env, **(env or {})})
        self.daemons.append(daemon)
        return daemon

    def prepare_load_test(self, scheduler: str, *flags: str) -> list[str]:
        """Has the load tester write the configuration, and returns the command that runs it over Hadoop RPC."""
        ports = [f"--{name}-port={self.ports[name]}" for name in ("client", "scheduler", "tracker", "admin")]
        tester = [str(tools.binary("heddle-loadtest")), "--protocol=rpc", f"--url={self.url}", *ports, *flags]
        for name in ("yarn-site.xml", "capacity-scheduler.xml"):
            (self.conf / name).unlink()
        run([*tester, f"--write-config={self.conf}", f"--scheduler={scheduler}"])
        return [*tester, "--json"]

    def start_heddle(self, *flags: str) -> Daemon:
        daemon = self.start("heddle", [str(tools.binary()), "serve", "--data", str(self.folder / "data"), *flags])
        daemon.wait_for("Heddle's web port", lambda: self.listens("web"))
        return daemon

    def resourcemanager_command(self, heap_mb: int) -> list[str]:
        main = "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager"
        return tools.java(main, self.conf, tools.hadoop_classpath(), heap_mb=heap_mb)

    def start_resourcemanager(self, heap_mb: int = 1024) -> Daemon:
        daemon = self.start("resourcemanager", self.resourcemanager_command(heap_mb))
        daemon.wait_for("the ResourceManager", lambda: all(map(self.listens, self.ports)) and self.rest("info"))
        return daemon

    def start_nodemanager(self, mb: int = 8192, vcores: int = 8, site: Properties | None = None) -> Daemon:
        """Starts a stock NodeManager and waits until it has registered."""
        node = self.folder / f"node{len(self.daemons)}"
        settings = {
            "hostname": "localhost",
            "address": f"localhost:{free_port()}",
            "localizer.address": f"127.0.0.1:{free_port()}",
            "webapp.address": f"localhost:{free_port()}",
            "local-dirs": node / "local",
            "log-dirs": node / "logs",
            "resource.memory-mb": mb,
            "resource.cpu-vcores": vcores,
            "aux-services": "mapreduce_shuffle",
            "aux-services.mapreduce_shuffle.class": "org.apache.hadoop.mapred.ShuffleHandler",
            "pmem-check-enabled": False,
            "vmem-check-enabled": False,
            "disk-health-checker.enable": False,
        }
        own = {f"yarn.nodemanager.{key}": value for key, value in settings.items()}
        write_properties(node / "yarn-site.xml", {**self.site, **own, **(site or {})})
        # In yarn-site.xml, mapred-default.xml would override it, and a second node would find the port taken.
        write_properties(node / "mapred-site.xml", {"mapreduce.shuffle.port": free_port()})
        main = "org.apache.hadoop.yarn.server.nodemanager.NodeManager"
        daemon = self.start(node.name, tools.java(main, node, self.conf, tools.hadoop_classpath(), heap_mb=512))
        daemon.wait_for("the NodeManager to register", lambda: "Registered with ResourceManager" in daemon.output())
        return daemon

    def start_agent(self, mb: int = 8192, site: Properties | None = None) -> Daemon:
        """Starts `heddle agent` with only the environment of its systemd unit, and waits until it has registered."""
        node = self.folder / f"node{len(self.daemons)}"
        settings = {
            "hostname": "localhost",
            "webapp.address": f"localhost:{free_port()}",
            "local-dirs": f"{node}/disk1,{node}/disk2",
            "log-dirs": node / "logs",
            "resource.memory-mb": mb,
            "resource.cpu-vcores": 8,
            "disk-health-checker.enable": "false",
        }
        own = {f"yarn.nodemanager.{key}": value for key, value in settings.items()}
        options = [f"-D{key}={value}" for key, value in {"mapreduce.shuffle.port": 0, **own, **(site or {})}.items()]
        agent = [str(tools.binary()), "agent", "--conf", str(self.conf), "--data", str(node), *options]
        variables = [f"{name}={value}" for name, value in self.more_env.items()]
        return self._run_agent(["env", "-i", f"PATH={UNIT_PATH}", *variables, *agent])

    def restart_agent(self, agent: Daemon) -> Daemon:
        agent.crash()
        return self._run_agent(agent.command)

    def _run_agent(self, command: list[str]) -> Daemon:
        daemon = self.start(f"node{len(self.daemons)}", command)
        daemon.wait_for("the agent to register", lambda: "agent registered" in daemon.output())
        return daemon

    def install_hadoop(self) -> None:
        """Lays Hadoop's jars out as its archive does. Only hadoop-env.sh says where."""
        parts = self.folder / "hadoop/share/hadoop"
        parts.mkdir(parents=True)
        (parts / "common").symlink_to(tools.installed("hadoop/lib"))
        with (self.conf / "hadoop-env.sh").open("a") as file:
            print(f"export HADOOP_HOME={self.folder}/hadoop", file=file)

    def submit_command(self, command: str, resources: dict[str, Any] | None = None, user: str = "ann") -> str:
        """An application whose AM is a shell command, and which fails as that ends."""
        entries = [{"key": name, "value": value} for name, value in (resources or {}).items()]
        container = {"commands": {"command": command}, "local-resources": {"entry": entries}}
        app: str = self.rest(f"apps/new-application?user.name={user}", "POST")["application-id"]
        body = {"application-id": app, "resource": {"memory": 1024}, "max-app-attempts": 1}
        self.http(f"/ws/v1/cluster/apps?user.name={user}", "POST", {**body, "am-container-spec": container})
        return app

    def wait_for_aggregation(self, app: str, seconds: float = 120) -> None:
        wait_for("the logs", lambda: self.rest(f"apps/{app}")["app"]["logAggregationStatus"] == "SUCCEEDED", seconds)

    def act_as_containers(self) -> None:
        """Jobs are submitted from now on by the account that agents give containers, so that both own local files."""
        if os.geteuid() == 0:
            self.client_prefix = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]

    def open_folder(self, name: str) -> Path:
        """A folder in which containers and clients of any account can write."""
        folder = self.folder / name
        folder.mkdir(exist_ok=True)
        folder.chmod(0o777)
        return folder

    def jmx(self, name: str) -> Any:
        return json.loads(self.http(f"/jmx?qry=Hadoop:service=ResourceManager,name={name}"))["beans"][0]

    def listens(self, port_name: str) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.ports[port_name])) == 0

    def http(self, path: str, method: str = "GET", body: object = None, accept: str = "application/json") -> str:
        """One request to the web port. A status of 400 or more raises `urllib.error.HTTPError`."""
        data = None if body is None else json.dumps(body).encode()
        headers = {"Accept": accept, "Content-Type": "application/json", **self.headers}
        with DIRECT.open(urllib.request.Request(self.url + path, data, headers, method=method), timeout=60) as reply:
            text: str = reply.read().decode()
        return text

    def rest(self, path: str, method: str = "GET", body: object = None) -> Any:
        """The JSON reply of `/ws/v1/cluster/PATH`, or None for an empty one."""
        return json.loads(self.http(f"/ws/v1/cluster/{path}", method, body) or "null")

    def apps(self, query: str = "") -> list[dict[str, Any]]:
        found: list[dict[str, Any]] = (self.rest(f"apps?{query}")["apps"] or {}).get("app", [])
        return found

    def wait_until_idle(self) -> None:
        wait_for("every container to be freed", lambda: self.rest("metrics")["clusterMetrics"]["allocatedMB"] == 0)

    def yarn(self, command: str, *arguments: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        """The stock `yarn` command."""
        return run(self.yarn_command(command, *arguments), self.env, check=check)

    def yarn_command(self, command: str, *arguments: str) -> list[str]:
        main = _YARN_CLASSES[command]
        words = [command, *arguments] if main == "ApplicationCLI" else list(arguments)
        java = tools.java(f"org.apache.hadoop.yarn.client.cli.{main}", self.conf, tools.hadoop_classpath())
        return [*java, *words]

    def heddle(self, *arguments: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        """Heddle's own command line, pointed at this cluster by HADOOP_CONF_DIR."""
        return run([tools.binary(), *arguments], self.env, check=check)

    def stop(self) -> None:
        for daemon in reversed(self.daemons):
            daemon.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
