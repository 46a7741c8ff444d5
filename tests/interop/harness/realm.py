"""Debian's MIT KDC on a loopback port, and a cluster and an HDFS that use it."""

import json
import os
import secrets
import subprocess
from pathlib import Path
from typing import Any

from harness import tools
from harness.cluster import Cluster
from harness.conf import Properties, add_properties, free_port
from harness.files import Hdfs
from harness.process import run

REALM = "HEDDLE.TEST"
# Accounts that every Debian system has, so that none need be made.
OWNER, STRANGER, PROXY, ADMIN = "games", "news", "proxy", "man"
SERVER, NODE, HDFS = "rm/localhost", "nm/localhost", "hdfs/localhost"
WEB = [f"HTTP/{host}" for host in ("localhost", "127.0.0.1", "127.0.0.2", "127.0.0.3")]
RULES = "RULE:[2:$1@$0]([rn]m@HEDDLE.TEST)s/.*/yarn/\nDEFAULT"


class Realm:
    """The KDC stops with `cluster`, whose processes all use it. `server_life` is that of the server's tickets."""

    def __init__(self, cluster: Cluster, server_life: str = "1h") -> None:
        self.cluster, self.folder = cluster, cluster.folder / "realm"
        self.folder.mkdir()
        address, conf = f"127.0.0.1:{free_port()}", self.folder / "krb5.conf"
        defaults = ["dns_lookup_kdc", "dns_lookup_realm", "dns_canonicalize_hostname", "rdns"]
        conf.write_text(
            f'[libdefaults]\ndefault_realm = {REALM}\nudp_preference_limit = 1\nqualify_shortname = ""\nclockskew = 5\n'
            + "".join(f"{name} = false\n" for name in defaults)
            + f"[realms]\n{REALM} = {{\nkdc = {address}\nkdc_listen = {address}\nkdc_tcp_listen = {address}\n"
            + f"database_name = {self.folder}/principals\nkey_stash_file = {self.folder}/stash\n}}\n"
        )
        self.env = {"KRB5_CONFIG": str(conf), "KRB5_KDC_PROFILE": str(conf), "KRB5RCACHEDIR": str(self.folder)}
        run([tools.program("kdb5_util"), "create", "-s", "-P", secrets.token_hex()], self.env)
        for name in (OWNER, STRANGER, PROXY, ADMIN, NODE, HDFS, *WEB):
            self.add(name)
        self.add(SERVER, f"-maxlife {server_life}")
        self.start()
        self.java = f"-Djava.security.krb5.conf={conf}"
        cluster.more_env |= {**self.env, "JAVA_TOOL_OPTIONS": self.java}
        self.act_as(None)

    def start(self) -> None:
        self.kdc = self.cluster.start("kdc", [str(tools.program("krb5kdc")), "-n"], self.env)
        self.kdc.wait_for("the KDC", lambda: self._kinit(ADMIN, check=False).returncode == 0)

    def add(self, name: str, options: str = "") -> None:
        for query in (f"addprinc -randkey {options} {name}", f"ktadd -k {self.keytab(name)} {name}"):
            run([tools.program("kadmin.local"), "-q", query], self.env)

    def keytab(self, name: str) -> Path:
        return self.folder / f"{name.partition('/')[0]}.keytab"

    def _cache(self, name: str | None) -> Path:
        return self.folder / f"{name}.tickets".replace("/", "-")

    def _kinit(self, name: str, *flags: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        words = ["-c", str(self._cache(name)), "-kt", str(self.keytab(name)), *flags, name]
        return run([tools.program("kinit"), *words], self.env, check=check)

    def ticket(self, name: str | None, *flags: str) -> dict[str, str]:
        """The environment of somebody who has run kinit, or of nobody."""
        if name and (flags or not self._cache(name).exists()):
            self._kinit(name, *flags)
        return {**self.cluster.env, "KRB5CCNAME": f"FILE:{self._cache(name)}"}

    def act_as(self, name: str | None) -> None:
        """For the cluster's clients from now on."""
        self.cluster.more_env["KRB5CCNAME"] = self.ticket(name)["KRB5CCNAME"]

    def curl(self, name: str | None, url: str, *flags: str) -> tuple[int, str]:
        command = ["curl", "-s", "--noproxy", "*", "--negotiate", "-u", ":", "-w", "\n%{http_code}", *flags, url]
        body, _, status = run(command, self.ticket(name), check=False).stdout.rpartition("\n")
        return int(status), body

    def secure_cluster(
        self, protection: str = "privacy", site: Properties | None = None, core: Properties | None = None
    ) -> None:
        """Turns Kerberos and ACLs on. The harness itself calls the web port with an administrator's bearer token."""
        assert os.geteuid() == 0, "under Kerberos an agent must be root"
        cluster, token, tokens = self.cluster, secrets.token_hex(), self.folder / "tokens"
        tokens.touch(0o600)
        tokens.write_text(f"{ADMIN} {token}\n")
        cluster.headers["Authorization"] = f"Bearer {token}"
        common = {
            "hadoop.security.authentication": "kerberos",
            "hadoop.security.auth_to_local": RULES,
            "hadoop.rpc.protection": protection,
            "hadoop.user.group.static.mapping.overrides": "dr.who=;hdfs=supergroup;yarn=hadoop",
            **{f"hadoop.proxyuser.{user}.hosts": "127.0.0.0/8" for user in (PROXY, "yarn")},
            **{f"hadoop.proxyuser.{user}.users": f"{OWNER},{STRANGER}" for user in (PROXY, "yarn")},
        }
        add_properties(cluster.conf / "core-site.xml", {**common, **(core or {})})
        own = {
            "yarn.resourcemanager.principal": f"{SERVER}@{REALM}",
            "yarn.resourcemanager.keytab": self.keytab(SERVER),
            "yarn.nodemanager.principal": f"nm/_HOST@{REALM}",
            "yarn.nodemanager.keytab": self.keytab(NODE),
            "yarn.nodemanager.admin-env": f"JAVA_TOOL_OPTIONS={self.java}",
            "yarn.acl.enable": True,
            "yarn.admin.acl": ADMIN,
            "heddle.http.tokens-file": tokens,
            "heddle.agent.min-user-id": 1,
            **{f"yarn.{daemon}.webapp.spnego-principal": "*" for daemon in ("resourcemanager", "nodemanager")},
            **{
                f"yarn.{daemon}.webapp.spnego-keytab-file": self.keytab("HTTP")
                for daemon in ("resourcemanager", "nodemanager")
            },
            **(site or {}),
        }
        cluster.site |= own
        add_properties(cluster.conf / "yarn-site.xml", own)
        add_properties(
            cluster.conf / "capacity-scheduler.xml", {"yarn.scheduler.capacity.root.acl_administer_queue": ADMIN}
        )


class SecureHdfs(Hdfs):
    """Its web port is called with the superuser's ticket. `more` adds to hdfs-site.xml, without `dfs.`."""

    def __init__(self, realm: Realm, more: Properties | None = None, more_core: Properties | None = None) -> None:
        self.realm = realm
        site = {
            **{f"{daemon}.kerberos.principal": f"{HDFS}@{REALM}" for daemon in ("namenode", "datanode")},
            **{f"{daemon}.keytab.file": realm.keytab(HDFS) for daemon in ("namenode", "datanode")},
            "web.authentication.kerberos.principal": "*",
            "web.authentication.kerberos.keytab": realm.keytab("HTTP"),
            "block.access.token.enable": True,
            "data.transfer.protection": "privacy",
        }
        core = {"ignore.secure.ports.for.testing": True, **(more_core or {})}
        web = {"type": "kerberos", "kerberos.principal": "*", "kerberos.keytab": realm.keytab("HTTP")}
        every = {f"dfs.{key}": value for key, value in {**site, **(more or {})}.items()}
        super().__init__(
            realm.cluster, core, every | {f"hadoop.http.authentication.{key}": value for key, value in web.items()}
        )
        self.call("", "op=SETPERMISSION&permission=1777", "-XPUT")
        self.make_folder("tmp/logs", "1777")
        self.call("tmp/logs", "op=SETOWNER&owner=yarn&group=hadoop", "-XPUT")

    def call(self, name: str, query: str, *flags: str, user: str = HDFS) -> str:
        status, body = self.realm.curl(user, f"http://{self.web}/webhdfs/v1/{name}?{query}", *flags)
        if not 200 <= status < 300:
            raise OSError(f"{name}?{query}: {status} {body}")
        return body

    def _has_room(self) -> bool:
        return bool(json.loads(self.call("", "op=GETSTATUS"))["FsStatus"]["remaining"] > 0)

    def make_folder(self, name: str, mode: str) -> None:
        self.call(name, f"op=MKDIRS&permission={mode}", "-XPUT")

    def write(self, name: str, text: str, user: str = HDFS, mode: str = "644") -> None:
        datanode = json.loads(self.call(name, f"op=CREATE&noredirect=true&permission={mode}", "-XPUT", user=user))[
            "Location"
        ]
        run(["curl", "-sf", "--noproxy", "*", "-XPUT", "--data-binary", text, datanode])

    def status(self, name: str) -> Any:
        return json.loads(self.call(name, "op=GETFILESTATUS"))["FileStatus"]

    def read(self, name: str) -> str:
        return self.call(name, "op=OPEN", "-L")

    def token(self, user: str, renewer: str = "yarn") -> str:
        """As text, for the NameNode's RPC port."""
        query = f"op=GETDELEGATIONTOKEN&renewer={renewer}&kind=HDFS_DELEGATION_TOKEN&service={self.root.removeprefix('hdfs://')}"
        text: str = json.loads(self.call("", query, user=user))["Token"]["urlString"]
        return text

    def takes(self, token: str) -> bool:
        return self.realm.curl(None, f"http://{self.web}/webhdfs/v1/?op=GETFILESTATUS&delegation={token}")[0] == 200


def submit(realm: Realm, user: str, spec: dict[str, Any] | None = None, **fields: object) -> tuple[str, int, str]:
    """Over REST. Without `spec` the AM is unmanaged. Returns the id, the status and the reply."""
    cluster = realm.cluster
    app: str = cluster.rest("apps/new-application", "POST")["application-id"]
    body = {"application-id": app, "resource": {"memory": 1024}, "max-app-attempts": 1, **fields}
    body |= {"am-container-spec": spec} if spec else {"unmanaged-AM": True}
    flags = ["-H", "Content-Type: application/json", "-d", json.dumps(body)]
    return app, *realm.curl(user, f"{cluster.url}/ws/v1/cluster/apps", *flags)


def launch(command: str, tokens: list[str], resources: dict[str, Any] | None = None) -> dict[str, Any]:
    def entries(values: dict[str, Any]) -> dict[str, Any]:
        return {"entry": [{"key": key, "value": value} for key, value in values.items()]}

    credentials = {"tokens": entries({str(number): token for number, token in enumerate(tokens)})}
    return {"commands": {"command": command}, "credentials": credentials, "local-resources": entries(resources or {})}
