"""Every RPC method and route under Kerberos, called as nobody, a stranger, the owner, a proxy and an administrator."""

import contextlib
import json
import re

import pytest

from conftest import reachable
from harness import run, tools, wait_for
from harness.caller import PROTOCOLS, Caller, app_id
from harness.conf import write_properties
from harness.pair import Pair
from harness.realm import ADMIN, OWNER, PROXY, STRANGER, Realm, launch, submit

# Who is let in. The proxy acts for the owner.
ADMINS = {ADMIN}
OWNERS = {OWNER, PROXY, ADMIN}
USERS = {STRANGER, *OWNERS}
ANYONE = {None, *USERS}
# Nodes and ApplicationMasters have a principal or a token of their own.
NO_USER = set()

APP, ATTEMPT = "application_id: {id}", "application_attempt_id: {{application_id: {id} attemptId: 1}}"
CONTAINER = "container_id: {{app_attempt_id: {{application_id: {id} attemptId: 1}} id: {first}}}"
TOKEN, BY_USER = "token {{{token}}}", "reqInfo {{reqSource: REQUEST_BY_USER}}"


def each(who, names, request=""):
    return dict.fromkeys(names.split(), (who, request))


METHODS = {
    "client": {
        **each(USERS, "getNewApplication getApplications getClusterMetrics getClusterNodes getQueueUserAcls"),
        **each(USERS, "getClusterNodeLabels getNodeToLabels getLabelsToNodes getResourceTypeInfo"),
        **each(USERS, "getClusterNodeAttributes getAttributesToNodes getNodesToAttributes"),
        "getQueueInfo": (USERS, 'queueName: "default"'),
        "getApplicationReport": (USERS, APP),
        "getDelegationToken": (USERS, 'renewer: "yarn"'),
        "submitApplication": (USERS, "application_submission_context {{application_id: {new} unmanaged_am: true}}"),
        **each(OWNERS, "forceKillApplication getApplicationAttempts", APP),
        **each(OWNERS, "failApplicationAttempt getApplicationAttemptReport getContainers", ATTEMPT),
        "moveApplicationAcrossQueues": (OWNERS, APP + ' target_queue: "default"'),
        "updateApplicationPriority": (OWNERS, "applicationId: {id} applicationPriority {{priority: 0}}"),
        "updateApplicationTimeouts": (
            OWNERS,
            "applicationId: {id} application_timeouts {{application_timeout_type: APP_TIMEOUT_LIFETIME "
            'expire_time: "2099-01-01T00:00:00.000+0000"}}',
        ),
        "getContainerReport": (OWNERS, CONTAINER),
        "signalToContainer": (OWNERS, CONTAINER + " command: OUTPUT_THREAD_DUMP"),
        **each({OWNER, PROXY}, "renewDelegationToken cancelDelegationToken", TOKEN),
    },
    "admin": {
        **each(ADMINS, "refreshQueues refreshNodes refreshSuperUserGroupsConfiguration refreshUserToGroupsMappings"),
        **each(ADMINS, "refreshAdminAcls refreshServiceAcls refreshClusterMaxPriority updateNodeResource"),
        **each(ADMINS, "addToClusterNodeLabels removeFromClusterNodeLabels replaceLabelsOnNodes"),
        **each(ADMINS, "checkForDecommissioningNodes"),
        "getGroupsForUser": (USERS, 'user: "root"'),
    },
    "failover": {
        **each(ADMINS, "getServiceStatus monitorHealth"),
        # Failover is automatic here, so an administrator is told to insist.
        **each(ADMINS, "transitionToActive transitionToStandby", BY_USER),
    },
    "tracker": each(NO_USER, "registerNodeManager nodeHeartbeat unRegisterNodeManager"),
    "scheduler": each(NO_USER, "registerApplicationMaster allocate finishApplicationMaster"),
    "node": {
        **each(
            NO_USER,
            "startContainers stopContainers getContainerStatuses updateContainer localize getLocalizationStatuses",
        ),
        "signalToContainer": (NO_USER, CONTAINER + " command: OUTPUT_THREAD_DUMP"),
    },
}
REFUSAL = re.compile(r"AccessControlException(?!.*forcemanual)|AuthorizationException")


def routes(who, method, prefix, paths, body=None):
    return {(method, prefix + path.removesuffix(".")): (who, body) for path in paths.split()}


WS, OWN, NODE = "/ws/v1/cluster", "/heddle/v1", "agent:/ws/v1/node"
TIMEOUT = {"timeout": {"type": "LIFETIME", "expiryTime": "2099-01-01T00:00:00.000+0000"}}
ROUTES = {
    # Summaries, which hold nothing of an application's but its name, its user and its size.
    **routes(ANYONE, "GET", WS, ". /info /userinfo /metrics /scheduler /scheduler-overview /appstatistics /apps"),
    **routes(ANYONE, "GET", WS, "/nodes /nodes/{node} /nodes/{node}/get-labels /get-node-labels /get-rm-node-labels"),
    **routes(ANYONE, "GET", WS, "/get-node-to-labels /label-mappings"),
    **routes(ANYONE, "GET", WS + "/apps/{app}", ". /state /queue /priority /timeouts /timeouts/{type} /appattempts"),
    **routes(
        ANYONE, "GET", OWN, "/openapi.json /cluster /queues /queues/{queue} /apps /apps/{app} /nodes /nodes/{node}"
    ),
    **routes(ANYONE, "GET", OWN, "/preemptions /events /queues/{queue}/history"),
    **routes(ANYONE, "GET", "", "/metrics /jmx /healthz /readyz /isActive / /login /logout /ui2 /ui2/{rest:.*}"),
    **routes(ANYONE, "GET", "/static/heddle", ".css .js .svg"),
    **routes(ANYONE, "GET", "/cluster", ". /cluster /scheduler /apps /apps/{state} /nodes /nodes/{state} /nodelabels"),
    # They only redirect.
    **routes(ANYONE, "GET", "/cluster", "/appattempt/{attempt} /container/{container}"),
    **routes(ANYONE, "GET", "agent:", "/healthz /metrics /jmx / /node /node/node /node/allContainers"),
    **routes(ANYONE, "GET", NODE, ". /info /apps /apps/{app} /containers /containers/{container}"),
    **routes(USERS, "POST", WS, "/apps/new-application /delegation-token", {}),
    **routes(USERS, "POST", WS, "/apps", {"application-id": "{new}", "unmanaged-AM": True}),
    **routes(USERS, "POST", OWN, "/submissions", {}),
    **routes(USERS, "GET", "", f"{OWN}/usage {OWN}/waste /cluster/usage /cluster/waste"),
    **routes(OWNERS, "GET", OWN, "/apps/{app}/history"),
    **routes(OWNERS, "GET", WS + "/apps/{app}/appattempts/{attempt}", ". /containers /containers/{container}"),
    **routes(
        OWNERS,
        "GET",
        OWN,
        "/apps/{app}/explain /apps/{app}/containers /apps/{app}/logs /containers/{container}/logs/{file}",
    ),
    **routes(OWNERS, "GET", "/cluster", "/app/{app} /app/{app}/logs /container/{container}/logs/{file}"),
    **routes(OWNERS, "GET", "/proxy", "/{app} /{app}/{rest:.*} /redirect/{app}/{rest:.*}"),
    **routes(OWNERS, "PUT", "/proxy", "/{app}/{rest:.*}", {}),
    **routes(OWNERS, "PUT", WS, "/apps/{app}/state", {"state": "KILLED"}),
    **routes(OWNERS, "PUT", WS, "/apps/{app}/queue", {"queue": "default"}),
    **routes(OWNERS, "PUT", WS, "/apps/{app}/priority", {"priority": 0}),
    **routes(OWNERS, "PUT", WS, "/apps/{app}/timeout", TIMEOUT),
    **routes(OWNERS, "POST", WS, "/containers/{container}/signal/{command}", {}),
    **routes(OWNERS, "POST", OWN, "/admin/attempts/{attempt}/fail", {}),
    **routes({OWNER, PROXY}, "POST", WS, "/delegation-token/expiration", {}),
    **routes({OWNER, PROXY}, "DELETE", WS, "/delegation-token"),
    **routes({OWNER, PROXY}, "POST", OWN, "/attempts/{attempt}/register", {}),
    # An agent knows no proxy users.
    **routes(
        {OWNER, ADMIN},
        "GET",
        NODE,
        "/containers/{container}/logs /containers/{container}/logs/{file} /containerlogs/{container}/{file}",
    ),
    **routes({OWNER, ADMIN}, "GET", "agent:/node/containerlogs/{container}/{user}", ". /{file}"),
    **routes(ADMINS, "GET", WS, "/scheduler-conf /queues/{queue}/access"),
    **routes(ADMINS, "PUT", WS, "/scheduler-conf", {}),
    **routes(ADMINS, "POST", WS, "/scheduler-conf/validate /nodes/{node}/resource /nodes/{node}/replace-labels", {}),
    **routes(ADMINS, "POST", WS, "/add-node-labels /remove-node-labels /replace-node-to-labels", {}),
    **routes(ADMINS, "GET", OWN, "/audit /admin/conf-changes /admin/conf-versions /admin/conf-versions/{version}/diff"),
    **routes(ADMINS, "POST", OWN + "/admin", "/workload /conf-versions/{version}/rollback", {}),
    **routes(
        ADMINS,
        "POST",
        OWN + "/admin",
        "/refresh-queues /drop-conf-changes /refresh-nodes /refresh-groups /plan /trace",
        {},
    ),
    **routes(NO_USER, "POST", OWN, "/nodes/{node}/register", {"size": {"mb": 1024, "vcores": 1}}),
    **routes(NO_USER, "POST", OWN, "/nodes/{node}/heartbeat /attempts/{attempt}/allocate", {"responseId": 0}),
    **routes(NO_USER, "POST", OWN, "/nodes/{node}/unregister", {}),
    **routes(NO_USER, "POST", OWN, "/attempts/{attempt}/finish", {"status": "FAILED"}),
    # It takes a bearer token.
    **routes(NO_USER, "POST", "", "/login", {}),
}
# These change their application, or need its AM to be unmanaged.
NEED_THEIR_OWN_APP = re.compile("Kill|failApp|/state$|/fail$|attempts/.*/register")


@pytest.fixture(scope="module")
def realm(tmp_path_factory):
    with Pair(reachable(tmp_path_factory.mktemp("pair")), session_ms=10_000) as pair:
        realm = Realm(pair)
        realm.secure_cluster("integrity", core={"hadoop.security.authorization": True})
        write_properties(pair.conf / "hadoop-policy.xml", {})
        pair.start_server("rm1")
        pair.leader(("rm1",))
        pair.start_agent()
        yield realm


@pytest.fixture(scope="module")
def app(realm):
    app, *_ = submit(realm, OWNER, launch("trap '' QUIT; echo secret ><LOG_DIR>/stdout; sleep 900", []))
    wait_for("its log", lambda: any(realm.cluster.folder.glob(f"node*/logs/{app}/*/stdout")))
    return app


def new_id(realm):
    return realm.cluster.rest("apps/new-application", "POST")["application-id"]


def test_the_table_has_every_method_and_every_route():
    rows = [line.split("\t") for line in run([tools.binary("heddle-wire-tables")]).stdout.splitlines()]
    served = {(row[1], row[2]) for row in rows if row[0] == "method" and ".hdfs." not in row[1]}
    assert served == {(PROTOCOLS[port], name) for port, methods in METHODS.items() for name in methods}

    found = set()
    for file in (tools.REPOSITORY / "crates/http/src").rglob("*.rs"):
        for name, table in re.findall(r"static (\w+): Routes(.*?)\n};", file.read_text(), re.DOTALL):
            prefix = {"READS": OWN, "ADMIN": f"{OWN}/admin"}.get(name, WS if file.parent.name == "rest" else "")
            found |= {(method, prefix + path) for method, path in re.findall(r'([A-Z]+) "(.*?)" =>', table)}
    for file in (tools.REPOSITORY / "crates/agent/src/web").glob("*.rs"):
        for name, code in re.findall(r"fn (\w*routes)\((.*?)\n}", file.read_text(), re.DOTALL):
            prefix = "agent:" if file.stem == "mod" else "agent:/node/containerlogs" if name == "page_routes" else NODE
            for paths in re.findall(r'(?:route|resource)\((\[.*?]|".*?")', code.replace('resource("/{any:.*}")', "")):
                found |= {("GET", re.sub("(?<!:)/$", "", prefix + path)) for path in re.findall('"(.*?)"', paths)}
    assert found == ROUTES.keys()


def test_each_method_lets_in_exactly_those_whom_the_table_names(realm, app):
    cluster, wrong = realm.cluster, {}
    node = cluster.rest("nodes")["nodes"]["node"][0]["id"]
    logins = {None: ["simple", ADMIN], STRANGER: [], OWNER: [], PROXY: ["proxy", OWNER], ADMIN: []}
    with contextlib.ExitStack() as stack:
        callers = {
            user: stack.enter_context(Caller(cluster, realm.ticket(user), *login)) for user, login in logins.items()
        }
        calls = [(port, name, user) for port in METHODS for name in METHODS[port] for user in callers]
        for port, name, user in calls:
            allowed, request = METHODS[port][name]
            values = {
                "id": app_id(submit(realm, OWNER)[0] if NEED_THEIR_OWN_APP.search(name) else app),
                "new": app_id(new_id(realm)),
                "first": 1,
            }
            if request == TOKEN:
                values["token"] = (
                    callers[OWNER].call("client", "getDelegationToken", f'renewer: "{OWNER}"').strip()[10:-1]
                )
            reply = callers[user].call(port, name, request.format(**values), node if port == "node" else None)
            if (not REFUSAL.search(reply)) != (user in allowed):
                wrong[name, user] = reply[:300]
        assert "client_to_am_token" not in (
            summary := callers[STRANGER].call("client", "getApplicationReport", f"application_id: {app_id(app)}")
        )
        assert 'diagnostics: "N/A"' in summary
    assert wrong == {}


def test_each_route_lets_in_exactly_those_whom_the_table_names(realm, app):
    cluster, wrong = realm.cluster, {}
    node = cluster.rest("nodes")["nodes"]["node"][0]
    for (method, route), (allowed, body) in ROUTES.items():
        for user in ANYONE:
            own = submit(realm, OWNER)[0] if method != "GET" and NEED_THEIR_OWN_APP.search(route) else app
            values = {"app": own, "attempt": own.replace("application", "appattempt") + "_000001", "node": node["id"]}
            values |= {
                "container": own.replace("application", "container") + "_01_000001",
                "file": "stdout",
                "user": OWNER,
            }
            values |= {
                "queue": "default",
                "state": "RUNNING",
                "type": "LIFETIME",
                "command": "OUTPUT_THREAD_DUMP",
                "rest": "x",
                "version": "1",
            }
            path = route.replace(":.*", "").format(**values)
            url = (
                path.replace("agent:", f"http://{node['nodeHTTPAddress']}") if "agent:" in path else cluster.url + path
            )
            flags = ["-X", method, "-m", "1" if route.endswith(("/events", "/trace")) else "60"]
            if body is not None:
                flags += ["--json", json.dumps(body).replace("{new}", new_id(realm))]
            if "delegation-token" in route:
                issued = realm.curl(
                    OWNER, f"{cluster.url}{WS}/delegation-token", "--json", json.dumps({"renewer": OWNER})
                )
                flags += ["-H", f"Hadoop-YARN-RM-Delegation-Token: {json.loads(issued[1])['token']}"]
            status, reply = realm.curl(
                user, url + f"?user={OWNER}&user.name={ADMIN}" + f"&doAs={OWNER}" * (user == PROXY), *flags
            )
            if (
                (status not in (401, 403)) != (user in allowed)
                or status in (0, 404, 405, 500)
                or "secret" in reply
                and user not in OWNERS
            ):
                wrong[method, route, user] = status, reply[:200]
    assert not wrong, "\n".join(map(str, wrong.items()))
