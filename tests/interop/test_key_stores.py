"""TLS from Java's key stores, on the web ports and the shuffle, and SASL and TLS to ZooKeeper."""

import json

import pytest

from conftest import reachable
from harness import run, tools, wait_for
from harness.conf import add_properties, free_port, write_properties
from harness.files import Hdfs
from harness.mapreduce import assert_counts_words
from harness.pair import STORE, Pair
from harness.realm import ADMIN, REALM, SERVER, Realm
from harness.zookeeper import ZooKeeper

PASSWORD = "store-secret"


def key_stores(folder, kind):
    """A key for loopback, a store that trusts it, and its certificate in PEM."""
    own, trusted, pem = (folder / name for name in ("own", "trusted", "own.pem"))

    def keytool(store, *words):
        run(
            [
                tools.installed("java/bin/keytool"),
                *words,
                "-keystore",
                store,
                "-storetype",
                kind,
                "-storepass",
                PASSWORD,
            ]
        )

    keytool(
        own,
        "-genkeypair",
        "-keyalg",
        "RSA",
        "-dname",
        "CN=localhost",
        "-ext",
        "SAN=dns:localhost,ip:127.0.0.1",
        "-keypass",
        PASSWORD,
    )
    keytool(own, "-exportcert", "-rfc", "-file", pem)
    keytool(trusted, "-importcert", "-noprompt", "-file", pem)
    own.chmod(0o600)
    return own, trusted, pem


def secure(cluster, kind):
    own, trusted, pem = key_stores(cluster.folder, kind)
    for side, name, store in (("server", "keystore", own), ("client", "truststore", trusted)):
        settings = {"location": store, "password": PASSWORD, "type": kind}
        write_properties(
            cluster.conf / f"ssl-{side}.xml", {f"ssl.{side}.{name}.{key}": value for key, value in settings.items()}
        )
    return pem


@pytest.mark.parametrize("kind", ["jks", "pkcs12"])
def test_the_web_ports_speak_https_from_ssl_server_xml(cluster, kind):
    pem, web = secure(cluster, kind), f"127.0.0.1:{cluster.ports['web']}"
    site = {"yarn.http.policy": "HTTPS_ONLY", "yarn.resourcemanager.webapp.https.address": web}
    add_properties(reachable(cluster.folder) / "conf/yarn-site.xml", site)
    cluster.start_heddle()
    cluster.start_agent(site={"yarn.nodemanager.webapp.https.address": f"localhost:{free_port()}"})

    assert run(["curl", "-sf", "--noproxy", "*", "--cacert", pem, f"https://{web}/healthz"]).stdout == "ok\n"
    assert cluster.heddle("run", "--", "echo", "over TLS").stdout == "over TLS\n"


@pytest.mark.long
def test_mapreduce_shuffles_over_tls(new_cluster):
    with new_cluster() as cluster:
        secure(cluster, "jks")
        write_properties(cluster.conf / "mapred-site.xml", {"mapreduce.shuffle.ssl.enabled": True})
        # Tasks find ssl-client.xml on their class path.
        add_properties(
            cluster.conf / "yarn-site.xml", {"yarn.nodemanager.admin-env": f"CLASSPATH={cluster.conf}:$CLASSPATH"}
        )
        cluster.start_heddle()
        cluster.start_agent()
        assert_counts_words(cluster, Hdfs(cluster))


def test_the_store_is_reached_with_a_ticket_and_over_tls(tmp_path):
    with Pair(reachable(tmp_path)) as pair:
        realm, (own, trusted, _), port = Realm(pair), key_stores(tmp_path, "jks"), free_port()
        realm.add("zookeeper/localhost")
        login = f'useKeyTab=true storeKey=true keyTab="{realm.keytab("zookeeper")}" principal="zookeeper/localhost"'
        (tmp_path / "jaas").write_text(f"Server {{ com.sun.security.auth.module.Krb5LoginModule required {login}; }};")
        stores = {"keyStore": own, "trustStore": trusted}
        settings = {
            "secureClientPort": port,
            "secureClientPortAddress": "127.0.0.1",
            "serverCnxnFactory": "org.apache.zookeeper.server.NettyServerCnxnFactory",
            "authProvider.1": "org.apache.zookeeper.server.auth.SASLAuthenticationProvider",
            "ssl.hostnameVerification": "false",
            **{
                f"ssl.{name}.{key}": value
                for name, path in stores.items()
                for key, value in (("location", path), ("password", PASSWORD), ("type", "JKS"))
            },
        }
        zookeeper = ZooKeeper(pair, 2, settings, (f"-Djava.security.auth.login.config={tmp_path}/jaas",))
        zookeeper.wait_until_serving()
        client = {
            f"ssl.{name.lower()}.{key}": value
            for name, path in stores.items()
            for key, value in (("location", path), ("password", PASSWORD))
        }
        client |= {"address": f"localhost:{port}", "ssl.enabled": True, "acl": f"sasl:{SERVER}@{REALM}:rwcda"}
        realm.secure_cluster(site={f"hadoop.zk.{key}": value for key, value in client.items()})

        pair.start_server("rm1", cuttable=False)
        pair.leader(("rm1",))
        app = pair.submit()
        pair.start_server("rm2", cuttable=False)
        pair.servers["rm1"].crash()
        pair.leader(("rm2",))

        assert pair.rest(f"apps/{app}")["app"]["user"] == ADMIN
        assert "Insufficient permission" in zookeeper.command("ls", STORE)
        realm.act_as(ADMIN)
        states = wait_for(
            "the states", lambda: json.loads(pair.heddle("rmadmin", "-getAllServiceState", "--json").stdout)
        )
        assert states[1]["state"] == "active"
