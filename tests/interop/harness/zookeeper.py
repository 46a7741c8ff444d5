"""Debian's ZooKeeper on loopback ports, alone or as an ensemble."""

import socket
import struct
from pathlib import Path
from typing import Self

from harness import tools
from harness.cluster import Cluster
from harness.conf import Properties, free_port
from harness.process import run

JAR = Path("/usr/share/java/zookeeper.jar")
# TLS needs them, and the manifest of that jar leaves them out.
NETTY = [JAR.with_name(f"netty-{name}.jar") for name in ("codec", "resolver", "transport-native-unix-common")]
LOG_HEADER = 16


def _transactions(log: Path) -> list[bytes]:
    """Each has a checksum of eight bytes, a length of four, its body and a closing byte. Zeros follow the last."""
    logged, start, found = log.read_bytes(), LOG_HEADER, []
    while length := int.from_bytes(logged[start + 8 : start + 12]):
        found.append(logged[start : start + 13 + length])
        start += 13 + length
    return found


class ZooKeeper:
    """One server. It stops with `cluster`. `settings` add to zoo.cfg, and `flags` are Java's."""

    def __init__(
        self, cluster: Cluster, number: int = 1, settings: Properties | None = None, flags: tuple[str, ...] = ()
    ) -> None:
        if not JAR.exists():
            raise FileNotFoundError(f"{JAR} is missing: run tests/interop/install.sh")
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._cluster, self._name, self._flags = cluster, f"zookeeper{number}", flags
        folder = cluster.folder / self._name
        folder.mkdir()
        (folder / "myid").write_text(str(number))
        own = {"dataDir": folder, "clientPortAddress": "127.0.0.1", "clientPort": self.port}
        every = {"tickTime": 500, "admin.enableServer": "false", **own, **(settings or {})}
        self._file, self.data = folder / "zoo.cfg", folder / "version-2"
        self._file.write_text("".join(f"{key}={value}\n" for key, value in every.items()))
        self.start()

    @classmethod
    def ensemble(cls, cluster: Cluster, size: int, tick_ms: int, flags: tuple[str, ...] = ()) -> list[Self]:
        """Returns once all of them serve."""
        numbers = range(1, size + 1)
        peers = {f"server.{number}": f"127.0.0.1:{free_port()}:{free_port()}" for number in numbers if size > 1}
        # An election that goes wrong costs `initLimit`. With the usual 10 ticks, that outlasts a leader's patience.
        settings = {"tickTime": tick_ms, "initLimit": 4, "syncLimit": 5, **peers}
        servers = [cls(cluster, number, settings, flags) for number in numbers]
        for server in servers:
            server.wait_until_serving()
        return servers

    def start(self) -> None:
        java = tools.java("org.apache.zookeeper.server.quorum.QuorumPeerMain", JAR, *NETTY, flags=self._flags)
        self.daemon = self._cluster.start(self._name, [*java, str(self._file)])

    def wait_until_serving(self) -> None:
        self.daemon.wait_for(self._name, self.mode)

    def mode(self) -> str:
        """`leader`, `follower` or `standalone`. Empty while it does not serve."""
        with socket.create_connection(("127.0.0.1", self.port), timeout=2) as probe:
            probe.sendall(b"srvr")
            return probe.makefile().read().partition("Mode: ")[2].partition("\n")[0]

    def lose_write(self, marker: bytes) -> None:
        """Restarts without the transactions that hold `marker`, as a server does after ZOOKEEPER-4712."""
        (log,) = self.data.glob("log.*")
        # It would get the last one back from the others.
        self.daemon.wait_for("a later transaction", lambda: marker in b"".join(_transactions(log)[:-1]))
        self.daemon.crash()
        kept = [it for it in _transactions(log) if marker not in it]
        log.write_bytes(log.read_bytes()[:LOG_HEADER] + b"".join(kept) + bytes(1 << 16))
        self.start()
        self.wait_until_serving()

    def created_ms(self, path: str) -> int:
        """When a znode was made, by ZooKeeper's clock. Its shell prints only whole seconds."""
        classes = tools.compile_java(tools.INTEROP / "java/znode", tools.hadoop_classpath())
        return int(
            run([*tools.java("Created", classes, tools.hadoop_classpath()), self.address, path]).stdout.split()[-1]
        )

    def command(self, *words: str) -> str:
        """One command of ZooKeeper's own shell."""
        shell = tools.java("org.apache.zookeeper.ZooKeeperMain", tools.hadoop_classpath())
        done = run([*shell, "-server", self.address, *words], check=False)
        return done.stdout + done.stderr


def _sized(data: bytes) -> bytes:
    return struct.pack(">i", len(data)) + data


class Session:
    """Just enough of a client for what the shell is too slow for, or cannot do."""

    CREATE, DELETE, GET, SET, CHILDREN, MULTI = 1, 2, 4, 5, 8, 14

    def __init__(self, server: ZooKeeper) -> None:
        self._socket = socket.create_connection(("127.0.0.1", server.port), timeout=30)
        self._replies = self._socket.makefile("rb")
        self.send(_sized(struct.pack(">iqiq", 0, 0, 30_000, 0) + _sized(bytes(16))))

    def send(self, request: bytes) -> bytes:
        """Takes a request as it is on the wire, and returns the reply."""
        self._socket.sendall(request)
        return self._replies.read(int.from_bytes(self._replies.read(4)))

    def _write(self, operations: list[tuple[int, bytes]]) -> None:
        body = b"".join(struct.pack(">i?i", kind, False, -1) + fields for kind, fields in operations)
        reply = self.send(_sized(struct.pack(">ii", 1, self.MULTI) + body + struct.pack(">i?i", -1, True, -1)))
        if struct.unpack_from(">ii", reply, 12) != (0, operations[0][0]):
            raise RuntimeError(f"ZooKeeper refused: {reply[:64].hex()}")

    def _read(self, kind: int, path: str) -> bytes:
        reply = self.send(_sized(struct.pack(">ii", 1, kind) + _sized(path.encode()) + b"\0"))
        if reply[12:16] != bytes(4):
            raise KeyError(path)
        return reply[16:]

    def get(self, path: str) -> bytes:
        reply = self._read(self.GET, path)
        return reply[4 : 4 + max(0, int.from_bytes(reply[:4], signed=True))]

    def tree(self, path: str) -> dict[str, bytes]:
        """The znode and all below it."""
        found, rest = {path: self.get(path)}, self._read(self.CHILDREN, path)[4:]
        while rest:
            end = 4 + int.from_bytes(rest[:4])
            found, rest = found | self.tree(f"{path}/{rest[4:end].decode()}"), rest[end:]
        return found

    def set(self, path: str, data: bytes) -> None:
        self._write([(self.SET, _sized(path.encode()) + _sized(data) + struct.pack(">i", -1))])

    def create(self, paths: list[str], data: bytes = b"") -> None:
        open_to_all = struct.pack(">ii", 1, 31) + _sized(b"world") + _sized(b"anyone")
        self._write([(self.CREATE, _sized(path.encode()) + _sized(data) + open_to_all + bytes(4)) for path in paths])

    def delete(self, paths: list[str]) -> None:
        self._write([(self.DELETE, _sized(path.encode()) + struct.pack(">i", -1)) for path in paths])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._replies.close()
        self._socket.close()
