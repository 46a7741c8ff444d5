"""Runs java/flink with Flink's stock client."""

from pathlib import Path

from harness import tools
from harness.cluster import Cluster
from harness.process import run, wait_for


def start_flink(cluster: Cluster, mode: str) -> Path:
    """Returns the job's folder once its task runs. The JobManager and the TaskManager take 1024 MiB each."""
    home, folder = tools.installed("flink/pyflink"), cluster.open_folder("flink")
    job = tools.jar(tools.compile_java(tools.INTEROP / "java/flink", f"{home}/lib/*"), folder / "sum.jar")
    opens = [f"--add-opens=java.base/java.{name}=ALL-UNNAMED" for name in ("util", "net", "io", "nio", "time")]
    settings = {
        **{f"{role}.memory.process.size": "1024m" for role in ("jobmanager", "taskmanager")},
        **dict.fromkeys(("jobmanager.bind-host", "taskmanager.bind-host", "rest.bind-address"), "127.0.0.1"),
        "env.java.opts.all": " ".join([*tools.LIGHT_JVM, *tools.OPEN_JDK, *opens]),
        "yarn.application-attempts": 2,
    }
    conf = cluster.open_folder("flink-conf")
    (conf / "config.yaml").write_text("".join(f"{key}: {value}\n" for key, value in settings.items()))
    main = "org.apache.flink.client.cli.CliFrontend"
    java = tools.java(main, f"{home}/lib/*", cluster.conf, tools.hadoop_classpath())
    env = {**cluster.env, "FLINK_CONF_DIR": str(conf), "FLINK_LIB_DIR": f"{home}/lib"}
    run([*java, "run-application", "-t", "yarn-application", "-c", "Sum", job, folder, mode], env)
    wait_for("the task", (folder / "running").exists, 240)
    return folder
