"""A real Prometheus scrapes a loaded Heddle, and the dashboards and alerts are held against it."""

import enum
import functools
import json
import re
import subprocess
import types
import typing
import urllib.parse

import pytest
from grafana_foundation_sdk.cog import plugins
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import Dashboard

from harness import CAPACITY, FAIR, Cluster, free_port, run, tools, wait_for, workload
from harness.cluster import DIRECT

RULES = tools.REPOSITORY / "config/prometheus"
BEFORE_AND_AFTER = [("rm1", "9 9 stale"), ("rm2", "_ _ 9 9")]
DASHBOARDS = {
    path.stem: json.loads(path.read_text()) for path in (tools.REPOSITORY / "grafana/dashboards").glob("*.json")
}


class Prometheus:
    """Runs the shipped configuration, with the ports of this cluster and of an agent, and a scrape every second."""

    def __init__(self, cluster, agent):
        self.cluster, self.address = cluster, f"127.0.0.1:{free_port()}"
        self.instance, self.agent = cluster.url.removeprefix("http://"), agent
        shipped = (RULES / "prometheus.yml").read_text()
        own = shipped.replace("127.0.0.1:8088", self.instance).replace("127.0.0.1:8042", agent).replace("15s", "1s")
        config = cluster.folder / "prometheus.yml"
        config.write_text(own.replace("alerts.yml", str(RULES / "alerts.yml")))
        flags = [f"--config.file={config}", f"--storage.tsdb.path={cluster.folder / 'series'}"]
        daemon = cluster.start(
            "prometheus", [str(tools.program("prometheus")), *flags, f"--web.listen-address={self.address}"]
        )
        daemon.wait_for("four scrapes", lambda: self.query("sum_over_time(up[1m]) >= 4"))

    def api(self, path):
        with DIRECT.open(f"http://{self.address}/api/v1/{path}", timeout=30) as reply:
            return json.load(reply)["data"]

    def query(self, expression):
        """The series that have a number."""
        series = self.api(f"query?{urllib.parse.urlencode({'query': expression})}")["result"]
        return [each for each in series if each["value"][1] != "NaN"]


@pytest.fixture(scope="module")
def node(new_cluster):
    """An agent, in a cluster of its own so that the loaded one's figures stay as they are."""
    cluster = new_cluster()
    cluster.start_heddle()
    cluster.start_agent()
    return cluster


@pytest.fixture(scope="module", params=[CAPACITY, FAIR], ids=["capacity", "fair"])
def prometheus(request, tmp_path_factory, node):
    folder = tmp_path_factory.mktemp("monitored")
    site = workload.FAIR_SITE if request.param == FAIR else workload.SITE
    site = {**site, "yarn.scheduler.capacity.user-metrics.enable": True}
    with Cluster(folder, request.param, site, workload.CAPACITY_QUEUES, workload.FAIR_QUEUES) as cluster:
        cluster.start_heddle()
        with workload.Workload(cluster):
            yield Prometheus(cluster, node.rest("nodes")["nodes"]["node"][0]["nodeHTTPAddress"])


def queries(dashboard):
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            yield f"count by ({label}) ({series}) unless on ({label}) vector(1)"
    for panel in dashboard["panels"]:
        yield from (target["expr"] for target in panel.get("targets", []))


@pytest.mark.parametrize("queue", ["root", "root.ad-hoc", "root.research.数据"])
def test_every_query_of_every_dashboard_returns_data(prometheus, node, queue):
    node.heddle("run", "--", "true")
    values = {
        "$instance": f"{prometheus.instance}|{prometheus.agent}",
        "$queue": queue,
        "$__rate_interval": "1m",
        "$__range": "1h",
    }
    expressions = [query for dashboard in DASHBOARDS.values() for query in queries(dashboard)]
    filled = [re.sub(r"\$\w+", lambda name: values[name[0]], expression) for expression in expressions]

    assert len(filled) > 60
    # A rate over sampled events has no value until one has been sampled.
    for expression in filled:
        wait_for(expression, functools.partial(prometheus.query, expression), seconds=30)


def test_prometheus_agrees_with_rest(prometheus):
    def one(expression):
        [series] = prometheus.query(expression)
        return float(series["value"][1])

    rest = prometheus.cluster.rest("metrics")["clusterMetrics"]
    assert one("heddle_cluster_memory_bytes") == rest["totalMB"] * 2**20
    assert one('heddle_apps{state="RUNNING"}') == rest["appsRunning"]
    assert one('heddle_queue_used_memory_bytes{queue="root.research.数据"}') == 31 * 4 * 2**30


def scraped(address):
    with DIRECT.open(f"http://{address}/metrics", timeout=30) as reply:
        return reply.read().decode()


@pytest.mark.parametrize("target", ["instance", "agent"])
def test_promtool_accepts_the_metrics(prometheus, target):
    command = [tools.program("promtool"), "check", "metrics"]
    checked = subprocess.run(command, input=scraped(getattr(prometheus, target)), capture_output=True, text=True)

    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")


def test_every_alert_reads_series_that_exist_and_none_fires(prometheus):
    def evaluated():
        rules = [rule for group in prometheus.api("rules")["groups"] for rule in group["rules"]]
        return rules if all(rule["health"] != "unknown" for rule in rules) else None

    rules = wait_for("the alerts to be evaluated", evaluated)
    names = {name for rule in rules for name in re.findall(r"\b(?:heddle|process)_\w+", rule["query"])}

    assert names and [name for name in names if not prometheus.query(name)] == []
    assert {(rule["health"], rule["state"]) for rule in rules} == {("ok", "inactive")}


def test_the_manual_names_every_metric(prometheus):
    manual = (tools.REPOSITORY / "docs/monitoring.md").read_text()
    families = re.findall(r"^# TYPE (\w+)", scraped(prometheus.instance) + scraped(prometheus.agent), re.MULTILINE)
    stems = {re.sub(r"^(heddle_\w+)_(memory_bytes|vcores)$", r"\1_*", family) for family in families}

    assert [stem for stem in stems if f"`{stem}`" not in manual] == []


def test_promtool_accepts_the_configuration_and_tests_the_alerts():
    run([tools.program("promtool"), "check", "config", RULES / "prometheus.yml"])
    run([tools.program("promtool"), "test", "rules", RULES / "alerts.test.yml"])


def check_queries(folder, series, checks):
    test = {"tests": [{"interval": "1m", "input_series": series, "promql_expr_test": checks}]}
    (folder / "test.yml").write_text(json.dumps(test))
    run([tools.program("promtool"), "test", "rules", folder / "test.yml"])


@pytest.mark.parametrize("name", ["cluster", "queue", "scheduler"])
def test_a_dashboard_follows_the_leader_through_a_failover(name, tmp_path):
    [servers] = [variable for variable in DASHBOARDS[name]["templating"]["list"] if variable["name"] == "instance"]
    [selector] = set(re.findall(r'instance=~?"\$instance"', " ".join(queries(DASHBOARDS[name]))))
    # Grafana puts every value of the variable in its place. A standby has heddle_leader too.
    assert (servers["query"], servers["current"]["value"]) == ("label_values(heddle_leader, instance)", "$__all")
    nodes = f"sum(heddle_nodes{{{selector.replace('$instance', '(rm1|rm2)')}}})"
    series = [{"series": f'heddle_nodes{{instance="{rm}"}}', "values": values} for rm, values in BEFORE_AND_AFTER]
    checks = [{"expr": nodes, "eval_time": at, "exp_samples": [{"labels": "{}", "value": 9}]} for at in ("1m", "3m")]
    check_queries(tmp_path, series, checks)


@pytest.mark.parametrize(
    ("name", "title", "labels"),
    [("cluster", "Fullest queues", '{instance="rm", queue="root.a"}'), ("queue", "Of its maximum", "{}")],
)
def test_a_queue_that_is_full_on_one_label_shows_as_full(name, title, labels, tmp_path):
    [[target]] = [panel["targets"] for panel in DASHBOARDS[name]["panels"] if panel["title"] == title]
    query = target["expr"].replace("$instance", "rm").replace("$queue", "root.a")
    figures = {"": (100, 1000), "gpu": (10, 10), "closed": (0, 0)}
    series = [{"series": 'heddle_queue_info{instance="rm",queue="root.a",kind="leaf"}', "values": "1"}] + [
        {
            "series": f'heddle_queue_{what}_memory_bytes{{instance="rm",queue="root.a",partition="{label}"}}',
            "values": str(value),
        }
        for label, values in figures.items()
        for what, value in zip(("used", "maximum"), values, strict=True)
    ]
    check_queries(tmp_path, series, [{"expr": query, "exp_samples": [{"labels": labels, "value": 1}]}])


def lost(written, kept, path=""):
    """The parts of a dashboard that did not survive a trip through the models, which drop what they do not know."""
    if isinstance(written, dict) and isinstance(kept, dict):
        for key, value in written.items():
            yield from lost(value, kept.get(key), f"{path}.{key}")
    elif isinstance(written, list) and isinstance(kept, list):
        for index, (value, other) in enumerate(zip(written, kept, strict=True)):
            yield from lost(value, other, f"{path}[{index}]")
    elif written != kept:
        yield path


def fits(value, hint):
    """Whether a value is of the type that its model declares. Parsing does not check that."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, option) for option in arguments)
    if origin is typing.Literal:
        return value in arguments
    if origin is list:
        return isinstance(value, list) and all(fits(item, arguments[0]) for item in value)
    if origin is dict:
        return isinstance(value, dict)
    if issubclass(hint, enum.Enum):
        return value in [choice.value for choice in hint]
    return isinstance(value, (int, float) if hint is float else hint)


def mistyped(model, path=""):
    if isinstance(model, list):
        for index, item in enumerate(model):
            yield from mistyped(item, f"{path}[{index}]")
    elif hasattr(model, "to_json"):
        for name, hint in typing.get_type_hints(type(model)).items():
            value = getattr(model, name)
            if value is not None and not fits(value, hint):
                yield f"{path}.{name}"
            yield from mistyped(value, f"{path}.{name}")


def faults(dashboard):
    plugins.register_default_plugins()
    model = Dashboard.from_json(dashboard)
    return [*lost(dashboard, json.loads(JSONEncoder().encode(model))), *mistyped(model)]


@pytest.mark.parametrize("name", ["cluster", "nodes", "queue", "scheduler"])
def test_a_dashboard_fits_grafanas_published_models(name):
    assert faults(DASHBOARDS[name]) == []


def test_the_models_catch_a_misspelt_key_and_a_wrong_choice():
    text = json.dumps(DASHBOARDS["queue"])

    assert faults(json.loads(text.replace('"legendFormat"', '"legendFromat"')))
    assert faults(json.loads(text.replace('"placement": "bottom"', '"placement": "below"')))
