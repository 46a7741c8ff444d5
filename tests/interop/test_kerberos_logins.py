"""Logging in to a Kerberized cluster: with tickets, cookies and delegation tokens, good and bad."""

import base64
import json
import re
import signal
import time

import pytest

from harness import run, tools, wait_for
from harness.caller import Caller
from harness.conf import add_properties, free_port, write_properties
from harness.realm import ADMIN, NODE, OWNER, REALM, STRANGER, Realm, submit

HTTP = "hadoop.http.authentication"


@pytest.fixture(scope="module")
def realm(new_cluster):
    cluster = new_cluster()
    realm = Realm(cluster)
    web = {
        "type": "kerberos",
        "kerberos.principal": "*",
        "kerberos.keytab": realm.keytab("HTTP"),
        "kerberos.endpoint.whitelist": "/metrics",
    }
    realm.secure_cluster(
        core={"hadoop.security.authorization": True, **{f"{HTTP}.{key}": value for key, value in web.items()}}
    )
    write_properties(cluster.conf / "hadoop-policy.xml", {})
    realm.server = cluster.start_heddle()
    cluster.start_agent()
    return realm


def url(realm, path):
    return f"{realm.cluster.url}/ws/v1/cluster/{path}"


def assert_audited(realm, words):
    def refusals():
        records = map(json.loads, (realm.cluster.folder / "data/audit.log").read_text().splitlines())
        return [record for record in records if record["outcome"] == "refused" and words in record["reason"]]

    wait_for(f"a record of {words}", refusals, 10)


def new_token(realm, renewer="yarn"):
    return json.loads(realm.curl(OWNER, url(realm, "delegation-token"), "--json", json.dumps({"renewer": renewer}))[1])


def test_the_stock_command_and_heddles_own_use_the_ticket(realm):
    cluster, (app, *_) = realm.cluster, submit(realm, OWNER)
    realm.act_as(STRANGER)
    for command in (cluster.yarn, cluster.heddle):
        assert "Total Nodes:1" in command("node", "-list").stdout
        refused = command("application", "-kill", app, check=False)
        assert refused.returncode != 0 and f"User {STRANGER} cannot perform" in refused.stdout + refused.stderr
    realm.act_as(OWNER)
    cluster.yarn("application", "-kill", app)
    assert cluster.rest(f"apps/{app}")["app"]["state"] == "KILLED"


def test_only_probes_and_listed_paths_need_no_login(realm):
    agent = "http://" + realm.cluster.rest("nodes")["nodes"]["node"][0]["nodeHTTPAddress"]
    for site, closed in ((realm.cluster.url, "/ws/v1/cluster/info"), (agent, "/ws/v1/node/info")):
        statuses = {
            path: realm.curl(None, f"{site}{path}?user.name={ADMIN}")[0]
            for path in ("/healthz", "/metrics", "/jmx", closed)
        }
        assert statuses == {"/healthz": 200, "/metrics": 200, "/jmx": 401, closed: 401}
        assert realm.curl(STRANGER, site + closed)[0] == 200


def test_a_cookie_stands_for_the_ticket_and_neither_can_be_forged_or_replayed(realm):
    def request(header):
        return realm.curl(None, url(realm, "userinfo"), "-H", header)

    said = run(
        ["curl", "-sv", "--noproxy", "*", "--negotiate", "-u", ":", url(realm, "userinfo")], realm.ticket(OWNER)
    ).stderr
    ticket, cookie = re.findall(r"Authorization: Negotiate (\S+)", said)[-1], re.findall(r"hadoop.auth=[^;]+", said)[-1]
    assert f'"requestedUser":"{OWNER}"' in request(f"Cookie: {cookie}")[1]

    assert request(f"Cookie: {cookie.replace(OWNER, ADMIN)}")[0] == 401
    assert_audited(realm, "cookie")
    forged = base64.b64encode(base64.b64decode(ticket)[:-4] + b"\0\0\0\0").decode()
    for token, why in ((ticket, "replayed"), (forged, "forged"), ("AAAA", "Kerberos login has failed")):
        status, reply = request(f"Authorization: Negotiate {token}")
        assert status == 403 and why in reply, reply
        assert_audited(realm, why)


def test_a_browser_with_a_ticket_is_signed_in(realm):
    (app, *_), profile = submit(realm, OWNER), realm.cluster.open_folder("browser")
    # Chromium loads the GSSAPI library only once it remembers having been asked to negotiate.
    (profile / "Local State").write_text(json.dumps({"net": {"received_http_auth_negotiate_headers": True}}))
    quiet = "--headless --no-sandbox --disable-gpu --disable-background-networking --disable-component-update"
    flags = [*quiet.split(), "--no-proxy-server", "--auth-server-allowlist=127.0.0.1", f"--user-data-dir={profile}"]
    command = [tools.program("chromium"), *flags, "--dump-dom", f"{realm.cluster.url}/cluster/app/{app}"]

    page = run(command, realm.ticket(OWNER), 60).stdout

    assert f'title="You are this user">{OWNER}<' in page and "Attempts" in page, page


def test_a_delegation_token_is_its_owner_until_it_is_cancelled_and_cannot_prolong_itself(realm):
    issued = new_token(realm, f"{ADMIN}@{REALM}")
    assert (issued["owner"], issued["renewer"], issued["kind"]) == (f"{OWNER}@{REALM}", ADMIN, "RM_DELEGATION_TOKEN")
    token, subject = issued["token"], f"Hadoop-YARN-RM-Delegation-Token: {issued['token']}"
    login = ("-H", f"X-Hadoop-Delegation-Token: {token}")
    assert OWNER in realm.curl(None, url(realm, "userinfo"), *login)[1]
    assert OWNER in realm.curl(None, url(realm, f"userinfo?delegation={token}"))[1]
    assert realm.curl(None, url(realm, "delegation-token"), *login, "--json", "{}")[0] == 403
    assert realm.curl(None, url(realm, f"userinfo?doAs={STRANGER}"), *login)[0] == 403
    renewals = {
        user: realm.curl(user, url(realm, "delegation-token/expiration"), "-XPOST", "-H", subject)
        for user in (OWNER, ADMIN)
    }
    assert renewals[OWNER][0] == 403 and json.loads(renewals[ADMIN][1])["expiration-time"] >= issued["expiration-time"]

    realm.server.crash()
    realm.server = realm.cluster.start_heddle()
    with Caller(realm.cluster, realm.ticket(None), "token", token) as holder:
        app = holder.call("client", "getNewApplication").partition("maximumCapability")[0].removeprefix("ok ")
        assert holder.call(
            "client", "submitApplication", f"application_submission_context {{{app} unmanaged_am: true}}"
        ).startswith("ok")
        report = holder.call("client", "getApplicationReport", app)
        assert f'user: "{OWNER}"' in report and "am_rm_token" in report
        assert "only with kerberos authentication" in holder.call("client", "getDelegationToken", 'renewer: "yarn"')
        assert realm.curl(OWNER, url(realm, "delegation-token"), "-XDELETE", "-H", subject)[0] == 200
        assert "InvalidToken" in holder.call("client", "getNewApplication")
    assert realm.curl(None, url(realm, "userinfo"), *login)[0] == 401
    assert_audited(realm, "has been cancelled")


def test_only_the_node_principal_of_the_calling_host_may_be_a_node(realm):
    realm.add("nm/127.0.0.9")
    for name, is_taken in ((ADMIN, False), ("nm/127.0.0.9", False), (NODE, True)):
        with Caller(realm.cluster, realm.ticket(name)) as caller:
            reply = caller.call("tracker", "nodeHeartbeat", 'node_status {node_id {host: "h" port: 1}}')
        assert ("RESYNC" if is_taken else "may be a node") in reply, reply
    assert_audited(realm, "may be a node")


def test_a_refresh_of_the_policy_holds_at_once(realm):
    cluster, policy = realm.cluster, realm.cluster.conf / "hadoop-policy.xml"
    realm.act_as(ADMIN)
    with Caller(cluster, realm.ticket(STRANGER)) as stranger:
        for blocked, expected in ((STRANGER, "is not authorized for this protocol"), (OWNER + "x", "ok")):
            write_properties(policy, {"security.applicationclient.protocol.acl.blocked": blocked})
            cluster.yarn("rmadmin", "-refreshServiceAcl")
            assert expected in stranger.call("client", "getClusterMetrics")
    assert_audited(realm, "is not authorized for this protocol")


def test_a_kdc_that_hangs_stalls_no_heartbeat_and_no_holder_of_a_ticket(realm):
    def last_heard():
        return json.loads(realm.curl(OWNER, url(realm, "nodes"), "-m", "5")[1])["nodes"]["node"][0]["lastHealthUpdate"]

    realm.act_as(OWNER)
    realm.cluster.heddle("run", "--", "true")
    last_heard()
    realm.kdc.process.send_signal(signal.SIGSTOP)
    try:
        assert realm.cluster.heddle("run", "--", "id", "-un").stdout == f"{OWNER}\n" and last_heard()
    finally:
        realm.kdc.process.send_signal(signal.SIGCONT)


def test_a_failed_login_and_the_check_name_the_cause(realm):
    cluster = realm.cluster
    realm.add("brief")
    env = realm.ticket("brief", "-l", "2s")
    time.sleep(3)
    assert "the ticket has expired" in run([tools.binary(), "node", "-list"], env, check=False).stderr

    faults = {
        f"yarn.resourcemanager.principal=other/localhost@{REALM}": "has no principal other/localhost",
        f"yarn.resourcemanager.keytab={realm.keytab('far')}": "the host name does not match",
        "hadoop.security.auth_to_local=RULE:[1:$1]": "has no short name",
    }
    realm.add("far/elsewhere")
    assert json.loads(cluster.heddle("check", str(cluster.conf), "--json").stdout)["errors"] == []
    for setting, cause in faults.items():
        flags = [f"-D{setting}", *[f"-Dyarn.resourcemanager.principal=far/_HOST@{REALM}"] * ("far" in setting)]
        checked = cluster.heddle("check", str(cluster.conf), *flags, check=False)
        assert checked.returncode == 1 and cause in " ".join(checked.stdout.split()), checked.stdout


@pytest.mark.parametrize("protection", ["authentication", "integrity", "privacy"])
def test_the_load_tester_runs_with_a_keytab_at_each_level(realm, protection):
    keys = [f"--principal={NODE}@{REALM}", f"--keytab={realm.keytab(NODE)}", f"--rpc-protection={protection}"]
    load = ["--serve", "--nodes=20", "--nodes-per-connection=4", "--apps=4", "--queues=2", "--duration=2s", "--json"]
    assert json.loads(run([tools.binary("heddle-loadtest"), *load, *keys], realm.env).stdout)["passed"]


def test_groups_come_from_ldap_and_outlast_its_outage(cluster):
    folder, address = cluster.open_folder("ldap"), f"ldap://127.0.0.1:{free_port()}"
    schemas = "".join(f"include /etc/ldap/schema/{name}.schema\n" for name in ("core", "cosine"))
    database = f"modulepath /usr/lib/ldap\nmoduleload back_mdb\ndatabase mdb\nsuffix dc=t\ndirectory {folder}\n"
    (folder / "conf").write_text(f"{schemas}{database}rootdn cn=reader,dc=t\nrootpw secret\nrequire authc\n")
    entries = ["dn: dc=t\nobjectClass: domain", "dn: uid=ann,dc=t\nobjectClass: account"]
    for group, member in (("ops", "uid=ann"), ("admins", "cn=ops"), ("others", "uid=bob")):
        entries.append(f"dn: cn={group},dc=t\nobjectClass: groupOfNames\nmember: {member},dc=t")
    (folder / "entries").write_text("\n\n".join(entries) + "\n")
    run([tools.program("slapadd"), "-f", folder / "conf", "-l", folder / "entries"])
    slapd = cluster.start("slapd", [str(tools.program("slapd")), "-d0", "-f", str(folder / "conf"), "-h", address])
    slapd.wait_for(
        "LDAP", lambda: run(["ldapwhoami", "-xH", address, "-Dcn=reader,dc=t", "-wsecret"], check=False).returncode == 0
    )
    ldap = {
        "url": address,
        "base": "dc=t",
        "bind.user": "cn=reader,dc=t",
        "bind.password": "secret",
        "search.group.hierarchy.levels": 1,
    }
    ldap |= {"search.filter.user": "(uid={0})", "search.filter.group": "(objectClass=groupOfNames)"}
    mapping = "hadoop.security.group.mapping"
    core = {
        mapping: "org.apache.hadoop.security.LdapGroupsMapping",
        "hadoop.security.groups.cache.secs": 3,
        "yarn.admin.acl": " admins",
    }
    add_properties(
        cluster.conf / "core-site.xml", core | {f"{mapping}.ldap.{key}": value for key, value in ldap.items()}
    )
    cluster.start_heddle()

    groups = cluster.yarn("rmadmin", "-getGroups", "ann", "bob", "a*").stdout
    assert [sorted(line.split()[2:]) for line in groups.splitlines()] == [["admins", "ops"], [], []]
    cluster.http("/heddle/v1/admin/refresh-queues?user.name=ann", "POST")
    slapd.process.send_signal(signal.SIGSTOP)
    time.sleep(4)
    cluster.http("/heddle/v1/admin/refresh-queues?user.name=ann", "POST")
