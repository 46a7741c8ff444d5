"""The commands that the README and the manual show work as typed, and their links lead somewhere."""

import os
import re
import shlex

import pytest

from conftest import reachable
from harness import Cluster, free_port, run, tools

README = tools.REPOSITORY / "README.md"
MANUAL = sorted((tools.REPOSITORY / "docs").glob("*.md"))
PAGES = [README, tools.REPOSITORY / "CHANGELOG.md", *MANUAL]
UNITS = sorted((tools.REPOSITORY / "config/systemd").glob("*.service"))
DAEMON = re.compile(r"^heddle (?:serve|agent)\b[^#&\n]*", re.MULTILINE)
# Blocks that build, install, test or load a machine, or need TLS, a KDC or Hadoop, have tests of their own.
# So has each synopsis.
NOT_RUN = re.compile(
    r"^(cargo|sudo|install|kinit|python3|prometheus|heddle-loadtest) |https://"
    r"|--against|-transitionTo|^heddle import|^heddle .* \[-",
    re.MULTILINE,
)


def blocks(page):
    return [text.replace("\\\n", "") for text in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)]


RUN = {f"{page.stem}-{at}": text for page in PAGES for at, text in enumerate(blocks(page)) if not NOT_RUN.search(text)}
STARTED = {line.strip() for text in RUN.values() for line in DAEMON.findall(text)} | {
    "heddle " + re.findall(r"ExecStart=\S+ (.*)", unit.read_text())[0] for unit in UNITS
}


@pytest.fixture
def site(tmp_path):
    """A folder that looks like a clone and a home, and a configuration that stands for /etc/hadoop/conf."""
    for name in ("config", "examples", "tests"):
        (tmp_path / name).symlink_to(tools.REPOSITORY / name)
    for name in ("bin", ".local/share/bash-completion/completions"):
        (tmp_path / name).mkdir(parents=True)
    with Cluster(reachable(tmp_path)) as cluster:
        yield cluster


def localised(text, cluster):
    text = text.replace("/etc/hadoop/conf", str(cluster.conf)).replace("/var/lib/", f"{cluster.folder}/")
    return text.replace("http://127.0.0.1:8088", cluster.url)


@pytest.mark.parametrize(
    "name", [name for name, text in RUN.items() if re.sub("#.*", "", DAEMON.sub("", text)).strip()]
)
def test_a_block_runs_against_a_live_cluster(site, name):
    site.start_heddle()
    script = DAEMON.sub("", localised(RUN[name], site))
    if "/heartbeat" not in script:
        site.start_agent()
        app = re.search(r"application_\w+", site.heddle("run", "--", "true").stderr)[0]
        script = f"app={app}\n" + re.sub(r"application_\d+_\d+", app, script)
    strict_curl = 'curl() { command curl --fail-with-body --noproxy "*" "$@"; }'
    env = {**site.env, "HOME": str(site.folder), "PATH": f"{tools.BINARIES}:{os.environ['PATH']}"}

    done = run(["bash", "-eo", "pipefail", "-c", f"cd; {strict_curl}\n{script}"], env)

    assert done.stdout or done.stderr
    assert "granted" not in script or '"granted":[{' in done.stdout


@pytest.mark.parametrize("line", sorted(STARTED))
def test_a_daemon_starts(site, line):
    words = shlex.split(localised(line, site).replace(" config/", f" {tools.REPOSITORY}/config/"))
    free = {
        **{key: value for key, value in site.site.items() if key.endswith("address")},
        "yarn.nodemanager.webapp.address": f"localhost:{free_port()}",
        "mapreduce.shuffle.port": 0,
        "hadoop.tmp.dir": site.folder / "tmp",
    }
    if words[1] == "agent":
        site.start_heddle()
    command = [str(tools.binary()), *words[1:], *(f"-D{key}={value}" for key, value in free.items())]
    daemon = site.start("daemon", command, {"HOME": str(site.folder), "XDG_STATE_HOME": str(site.folder)})

    ready = "agent registered" if "agent" in line else "serving with"
    assert daemon.wait_for(ready, lambda: ready in daemon.output())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_command_and_option_that_is_named_exists(page):
    lines = [line for text in blocks(page) for line in text.splitlines()]
    for text in lines + re.findall(r"`([^`\n]+)`", page.read_text()):
        if found := re.match(r"(heddle-loadtest(?: compare)?|heddle [a-z-]+)(?: |$)([^#]*)", text):
            program, *command = found[1].split()
            usage = run([tools.binary(program), *command, "--help"]).stdout
            for option in re.findall(r"[ \[]--?([a-zA-Z][\w-]*)", f" {found[2]}".split(" -- ")[0]):
                assert f"-{option}" in usage, text


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_readme_links_to_every_page():
    assert [page.name for page in MANUAL if f"](docs/{page.name})" not in README.read_text()] == []
