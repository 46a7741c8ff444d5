"""`heddle-loadtest compare --workload ordinary` with Kerberos on for both servers, against a KDC on loopback."""

import argparse
import tempfile
from pathlib import Path

from harness import Cluster, run, tools
from harness.realm import NODE, REALM, Realm


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to the load tester.")
    _, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        realm = Realm(cluster)
        login = [f"--principal={NODE}@{REALM}", f"--keytab={realm.keytab(NODE)}"]
        command = [str(tools.binary("heddle-loadtest")), "compare", "--workload=ordinary", *login, *flags]
        done = run(command, realm.env, seconds=1800, check=False)
    print(done.stdout, end="")
    raise SystemExit(done.stderr if done.returncode else 0)


if __name__ == "__main__":
    main()
