"""Runs Hadoop's own WordCount."""

import random
from collections import Counter

from harness import tools
from harness.cluster import Cluster
from harness.files import Files
from harness.process import run


def assert_counts_words(cluster: Cluster, files: Files) -> None:
    words = random.Random(1).choices([f"word{number}" for number in range(200)], k=20_000)
    for half in (0, 1):
        files.write(f"in/{half}.txt", "\n".join(words[half::2]))
    jvm = " ".join([*tools.LIGHT_JVM, *tools.OPEN_JDK, "-Xmx256m"])
    settings = {
        "mapreduce.framework.name": "yarn",
        "mapreduce.application.classpath": tools.hadoop_classpath(),
        "mapreduce.job.reduces": 2,
        "mapreduce.cluster.local.dir": cluster.open_folder("mapred"),
        "mapreduce.jobhistory.address": "",
        "mapreduce.task.io.sort.mb": 10,
        "mapreduce.client.completion.pollinterval": 500,
        "mapreduce.map.java.opts": jvm,
        "mapreduce.reduce.java.opts": jvm,
        "mapreduce.map.memory.mb": 1024,
        "mapreduce.reduce.memory.mb": 1024,
        "yarn.app.mapreduce.am.command-opts": jvm,
        "yarn.app.mapreduce.am.resource.mb": 1024,
        "yarn.app.mapreduce.am.staging-dir": files.uri("staging"),
    }
    java = tools.java("org.apache.hadoop.examples.WordCount", cluster.conf, tools.hadoop_classpath())
    options = [f"-D{key}={value}" for key, value in settings.items()]

    run([*cluster.client_prefix, *java, *options, files.uri("in"), files.uri("out")], cluster.more_env)

    lines = [line.split("\t") for part in (0, 1) for line in files.read(f"out/part-r-0000{part}").splitlines()]
    assert {word: int(count) for word, count in lines} == Counter(words)
    assert [app["finalStatus"] for app in cluster.apps("applicationTypes=MAPREDUCE")] == ["SUCCEEDED"]
