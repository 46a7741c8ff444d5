"""Debian's PostgreSQL, on loopback."""

import shutil
import signal
from pathlib import Path

from harness import tools
from harness.cluster import Cluster
from harness.conf import free_port
from harness.process import run

PASSWORD = "p@ss w0rd"


def _program(name: str) -> list[str]:
    """It refuses to run as root."""
    found = max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None)
    if found is None:
        raise RuntimeError(f"{name} is missing: run install.sh")
    return ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups", "env", "-C", "/", str(found)]


class Postgres:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.port, self.folder = cluster, free_port(), cluster.folder / "postgres"
        self.folder.mkdir()
        first, own = self.folder / "password", cluster.folder / "history-password"
        first.write_text(PASSWORD)
        own.write_text(PASSWORD + "\r\n")
        own.chmod(0o600)
        for path in (self.folder, first):
            shutil.chown(path, "postgres")
        options = ["--auth=scram-sha-256", f"--pwfile={first}", "--username=heddle", "--encoding=UTF8", "--no-sync"]
        run([*_program("initdb"), *options, self.folder / "data"])
        self.url = f"postgresql://heddle@127.0.0.1:{self.port}/postgres"
        self.flags = [f"-Dheddle.history.url={self.url}", f"-Dheddle.history.password-file={own}"]
        self.start()

    def start(self) -> None:
        options = ["-D", str(self.folder / "data"), "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        self.daemon = self.cluster.start(f"postgres{len(self.cluster.daemons)}", [*_program("postgres"), *options])
        self.daemon.wait_for("PostgreSQL", lambda: "ready to accept" in self.daemon.output())

    def offer_tls(self, name: str) -> Path:
        """Restarts it with a certificate for the host `name`, and returns that in PEM."""
        data = self.folder / "data"
        key, certificate = data / "server.key", data / "server.crt"
        extensions = ["-addext", f"subjectAltName=DNS:{name}", "-addext", "basicConstraints=CA:FALSE"]
        files = ["-keyout", str(key), "-out", str(certificate)]
        run([tools.program("openssl"), "req", "-x509", "-noenc", "-subj", "/CN=history", *extensions, *files])
        shutil.chown(key, "postgres")
        self.query("ALTER SYSTEM SET ssl = on")
        self.stop()
        self.start()
        return Path(shutil.copy(certificate, self.cluster.folder / f"{name}.pem"))

    def stop(self) -> None:
        """It does not wait for its clients."""
        self.daemon.process.send_signal(signal.SIGINT)
        self.daemon.process.wait(60)

    def query(self, sql: str) -> str:
        return run([*_program("psql"), "-AtX", "-c", sql, self.url], {"PGPASSWORD": PASSWORD}).stdout.strip()
