"""Chromium shows applications' own pages: Spark's, and one whose script tries to reach further."""

import http.server
import json
import threading

import pytest
from playwright.sync_api import expect

from harness import free_port, wait_for
from harness.cluster import ONE_QUEUE
from harness.files import LocalFiles
from harness.spark import SparkJob, assert_succeeds

expect.set_options(timeout=60_000)
ACLS = {"yarn.acl.enable": "true", "yarn.admin.acl": "boss"}
# Browsers send the names under `localhost` to loopback, so this stands for a server's name on a network.
SERVER_NAME = "rm.localhost"


@pytest.fixture(scope="module")
def cluster(new_cluster):
    site = {**ACLS, "heddle.http.allowed-hosts": SERVER_NAME, "heddle.http.proxy.port": free_port()}
    made = new_cluster(site=site, capacity={**ONE_QUEUE, "root.acl_administer_queue": " "})
    made.start_heddle()
    return made


@pytest.fixture(params=["127.0.0.1", SERVER_NAME], ids=["own-name", "shared-port"])
def console(request, cluster):
    return f"http://{request.param}:{cluster.ports['web']}"


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()


@pytest.fixture(scope="module")
def spark(cluster):
    cluster.start_agent()
    cluster.act_as_containers()
    settings = {"spark.executor.instances": 1, "spark.ui.enabled": "true", "spark.acls.enable": "true"}
    job = SparkJob(cluster, LocalFiles(cluster), "shown", "cluster", settings)
    job.let("map")
    job.wait_for_shuffle()
    yield job.report()
    assert_succeeds(job)


def test_sparks_pages_and_links_work_with_acls_on(page, console, spark):
    assert page.goto(f"{console}/proxy/{spark['id']}/?user.name=eve").status == 403
    page.goto(f"{console}/cluster/app/{spark['id']}?user.name={spark['user']}")
    faults = []
    page.on("pageerror", lambda error: faults.append(error))

    page.get_by_role("link", name="Its own page").click()
    expect(page).to_have_title("shown - Spark Jobs")
    assert not page.url.startswith(f"{console}/") and "heddle-pass" not in page.url
    page.get_by_role("link", name="Stages", exact=True).click()
    page.locator("a.name-link").first.click()
    expect(page.locator("#active-tasks-table")).to_contain_text("SUCCESS")
    page.get_by_role("link", name="Executors", exact=True).click()
    expect(page.locator("#active-executors-table")).to_contain_text("driver")
    assert faults == []

    log = page.locator("#active-executors-table").get_by_role("link", name="stderr").last.get_attribute("href")
    assert page.goto(f"{log}&user.name={spark['user']}").status == 200


class Page(http.server.BaseHTTPRequestHandler):
    """Says whose page it is and who reads it, and redirects `/APP/to?URL`."""

    def do_GET(self):
        app, location = self.path.split("/")[1], self.path.partition("/to?")[2]
        self.send_response(302 if location else 200)
        self.send_header(*(("Location", location) if location else ("Content-Type", "text/html")))
        self.end_headers()
        self.wfile.write(f"<body>{app} for {self.headers['Cookie']}</body>".encode())


@pytest.fixture(scope="module")
def two_apps(cluster):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Page) as server:
        threading.Thread(target=server.serve_forever).start()
        apps = [json.loads(cluster.http("/heddle/v1/submissions?user.name=ann", "POST", {})) for _ in range(2)]
        for app in apps:
            hello = {"trackingUrl": f"127.0.0.1:{server.server_port}/{app['app']}/"}
            cluster.http(f"/heddle/v1/attempts/{app['attempt']}/register", "POST", hello)
        wait_for("both to run", lambda: len(cluster.apps("states=RUNNING&user=ann")) == 2)
        yield [app["app"] for app in apps]
        server.shutdown()


REACH = """async ([url, app]) => {
    const loaded = (target) => new Promise((done) => { target.onload = done; setTimeout(done, 1500); });
    const ways = {
        fetch: async () => (await fetch(url, {credentials: "include"})).text(),
        redirect: async () => (await fetch(`to?${url}`, {credentials: "include"})).text(),
        frame: async () => {
            const frame = Object.assign(document.createElement("iframe"), {src: url});
            await loaded(document.body.appendChild(frame));
            return frame.contentDocument.body.textContent;
        },
        window: async () => {
            const opened = open(url);
            await loaded({});
            return opened.document.body.textContent;
        },
    };
    const read = await Promise.all(Object.values(ways).map((way) => way().catch(() => "")));
    return Object.keys(ways).filter((_, at) => read[at].includes(`${app} for`) || read[at].includes("RUNNING"));
}"""


def test_a_pages_script_reaches_neither_the_console_nor_another_page(page, console, cluster, two_apps):
    own, other = two_apps
    page.goto(f"{console}/proxy/{other}/?user.name=ann")
    others_page = page.url
    page.goto(f"{console}/proxy/{own}/?user.name=ann")
    expect(page.locator("body")).to_have_text(f"{own} for proxy-user=ann")
    assert "fetch" in page.evaluate(REACH, [page.url, own])
    assert page.evaluate("document.cookie") == ""

    for path in (f"/proxy/{other}/?user.name=ann", f"/ws/v1/cluster/apps/{other}?user.name=ann"):
        for url in (console + path, path):
            assert page.evaluate(REACH, [url, other]) == [], url
    assert page.evaluate(REACH, [others_page, other]) == []

    before = len(cluster.apps())
    submit = "(url) => fetch(url, {method: 'POST', mode: 'no-cors', body: '{}'}).then(() => 0, () => 0)"
    for site in (console, ""):
        page.evaluate(submit, f"{site}/heddle/v1/submissions")
    assert len(cluster.apps()) == before
