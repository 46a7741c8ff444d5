"""Headless Chromium walks the web page while the cluster is under load."""

import os
import pwd
import re

import pytest
from playwright.sync_api import expect

from harness import tools, wait_for, workload

SHOTS = tools.CACHE / "screenshots"
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def load(new_cluster):
    cluster = new_cluster(site=workload.SITE, capacity=workload.CAPACITY_QUEUES)
    cluster.start_heddle()
    with workload.Workload(cluster) as running:
        yield running


@pytest.fixture
def page(browser):
    """A tab that fails its test on any script error, blocked resource, or request to another server."""
    with browser.new_context(viewport={"width": 1280, "height": 720}) as context:
        tab, faults, hosts = context.new_page(), [], set()
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("console", lambda message: message.type == "error" and faults.append(message.text))
        tab.on("request", lambda request: hosts.add(request.url.split("/")[2]))
        yield tab
        assert (faults, len(hosts)) == ([], 1)


def queue(page, name):
    return page.get_by_role("link", name=name, exact=True).and_(page.locator(".flip"))


@pytest.mark.parametrize(("shade", "width"), [("light", 1280), ("dark", 1280), ("light", 420)])
def test_every_view_fits_its_window(page, load, shade, width):
    page.emulate_media(color_scheme=shade)
    page.set_viewport_size({"width": width, "height": 720})
    views = {
        "overview": ("/cluster", "Why applications wait"),
        "scheduler": ("/cluster/scheduler", "QUEUE_MAXIMUM"),
        "queue": ("/cluster/scheduler?queue=ad-hoc", "User limit factor"),
        "apps": ("/cluster/apps", "AM resource limit exceeded"),
        "app": (f"/cluster/app/{load.apps['notebook']}", "maximum-am-resource-percent"),
        "running": (f"/cluster/app/{load.apps['weekly-revenue']}", "Containers"),
        "nodes": ("/cluster/nodes", "worker-39:8041"),
    }
    for name, (path, text) in views.items():
        page.goto(load.cluster.url + path)
        expect(page.locator("main")).to_contain_text(text)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, name
        page.screenshot(path=SHOTS / f"{name}-{shade}-{width}.png", full_page=True)

    background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (int(re.findall(r"\d+", background)[0]) < 128) == (shade == "dark")


def test_the_tree_works_by_keyboard_and_keeps_its_focus_through_updates(page, load):
    page.goto(f"{load.cluster.url}/cluster/scheduler")
    page.keyboard.press("/")
    page.keyboard.press("Tab")
    expect(queue(page, "root")).to_be_focused()

    page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowLeft")
    expect(queue(page, "etl")).to_have_count(0)
    page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator(".inside")).to_contain_text("ranking-model")

    load.submit("latecomer", "mei", "research.training")
    expect(page.locator(".inside")).to_contain_text("latecomer")
    expect(queue(page, "training")).to_be_focused()


def test_a_hostile_name_stays_text_through_a_search(page, load):
    page.goto(f"{load.cluster.url}/cluster/apps")
    page.get_by_role("searchbox").press_sequentially("<script>")

    expect(page.locator("tbody tr")).to_have_count(1)
    assert page.locator("td.title a").text_content() == workload.HOSTILE_NAME
    expect(page.locator("tbody")).to_contain_text("root.research.数据")
    expect(page.locator("main script")).to_have_count(0)


def test_an_application_is_killed_from_its_page(page, load):
    app = load.submit("mistake", "tom", "default")
    page.goto(f"{load.cluster.url}/cluster/app/{app}")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Kill").click()

    expect(page.locator("main")).to_contain_text(f"was killed by user {pwd.getpwuid(os.geteuid()).pw_name}")


def test_the_chosen_theme_is_remembered(page, load):
    page.goto(f"{load.cluster.url}/cluster")
    page.get_by_role("button", name="Dark").click()
    page.get_by_role("link", name="Nodes", exact=True).click()

    expect(page.locator("html")).to_have_attribute("data-theme", "dark")


@pytest.mark.long
def test_1000_queues_and_10000_apps_make_small_pages(page, cluster):
    teams, leaves = [f"team{n}" for n in range(20)], [f"q{n}" for n in range(50)]
    queues = {"root.queues": ",".join(teams), "maximum-applications": 100_000, "maximum-am-resource-percent": 1}
    for team in teams:
        queues |= {f"root.{team}.capacity": 5, f"root.{team}.queues": ",".join(leaves)}
        queues |= {f"root.{team}.{leaf}.capacity": 2 for leaf in leaves}
    cluster.write_capacity(queues)
    cluster.start_heddle()
    flags = "--nodes 200 --apps 10000 --pending 2 --allocate-interval 20s --duration 5m --json"
    tester = cluster.start("loadtest", [str(tools.binary("heddle-loadtest")), "--url", cluster.url, *flags.split()])
    # An unoptimised server may take minutes on a slow machine.
    tester.wait_for("10,000 apps", lambda: cluster.rest("metrics")["clusterMetrics"]["appsSubmitted"] == 10_000, 360)
    wait_for("containers", lambda: cluster.rest("metrics")["clusterMetrics"]["containersAllocated"])

    for view in ["", "/apps", "/nodes", "/scheduler"]:
        page.goto(f"{cluster.url}/cluster{view}")
        assert page.locator("main *").count() < 2500, view
    queue(page, "team7").click()
    expect(page.locator(".flip")).to_have_count(1 + 20 + 50)
    page.screenshot(path=SHOTS / "large.png")
    page.get_by_role("searchbox").fill("team19.q49")
    expect(page.locator(".flip")).to_have_text(["root", "team19", "q49"])
