"""Every method of `yarn-api-client`'s ResourceManager, against Heddle."""

import inspect

import pytest
from yarn_api_client import ResourceManager
from yarn_api_client.errors import APIError

from harness import workload

# Each has a row in docs/compatibility.md.
NOT_SERVED = {
    "cluster_reservations": (),
    "cluster_new_reservation": (),
    "cluster_submit_reservation": ({},),
    "cluster_update_reservation": ({},),
    "cluster_delete_reservation": ("reservation_1_1",),
    "scheduler_activities": (),
    "application_activities": ("application_1_1",),
}
# The client raises TypeError before it sends them.
BROKEN = ["cluster_renew_delegation_token", "cluster_cancel_delegation_token"]


@pytest.fixture(scope="module")
def load(new_cluster):
    cluster = new_cluster(
        site={**workload.SITE, "yarn.nodemanager.resource.memory-mb": 4096}, capacity=workload.CAPACITY_QUEUES
    )
    cluster.start_heddle()
    with workload.Workload(cluster) as running:
        yield running


@pytest.fixture(scope="module")
def rm(load):
    return ResourceManager([load.cluster.url])


def test_every_method_is_called_here():
    source = inspect.getsource(inspect.getmodule(test_every_method_is_called_here))
    methods = [name for name in vars(ResourceManager) if not name.startswith("_")]

    assert [name for name in methods if f"rm.{name}(" not in source and name not in [*NOT_SERVED, *BROKEN]] == []


def test_the_cluster_and_its_nodes(rm, load):
    assert rm.get_active_endpoint() == load.cluster.url
    assert rm.cluster_information().data["clusterInfo"]["haState"] == "ACTIVE"
    assert rm.cluster_metrics().data["clusterMetrics"]["activeNodes"] == workload.NODES
    assert len(rm.cluster_nodes(states=["RUNNING"]).data["nodes"]["node"]) == workload.NODES

    rm.cluster_node_update_resource("worker-00:8041", {"resource": {"memory": 98304, "vCores": 48}})
    assert rm.cluster_node("worker-00:8041").data["node"]["totalResource"]["memory"] == 98304


def test_the_scheduler_and_the_clients_own_helpers(rm, load, monkeypatch):
    assert rm.cluster_scheduler().data["scheduler"]["schedulerInfo"]["type"] == "capacityScheduler"
    queue = rm.cluster_scheduler_queue("etl")
    assert queue["absoluteCapacity"] == 25
    partition = rm.cluster_queue_partition(queue, "")
    assert rm.cluster_scheduler_queue_availability(partition, 90)
    assert not rm.cluster_scheduler_queue_availability(partition, 1)

    # This one reads the client's own yarn-site.xml, and never calls the server.
    monkeypatch.setattr("yarn_api_client.resource_manager.CONF_DIR", str(load.cluster.conf))
    assert rm.cluster_node_container_memory() == 4096


def test_a_running_application(rm, load):
    app = load.apps["weekly-revenue"]
    found = rm.cluster_applications(
        states=["RUNNING"],
        final_status="UNDEFINED",
        user="airflow",
        queue="reports",
        limit=5,
        started_time_begin=1,
        application_types=["SPARK"],
        name="weekly-revenue",
        de_selects=["resourceRequests"],
    )
    assert [each["id"] for each in found.data["apps"]["app"]] == [app]
    assert rm.cluster_application(app).data["app"]["runningContainers"] == 13
    [running] = rm.cluster_application_statistics(["RUNNING"], ["spark"]).data["appStatInfo"]["statItem"]
    assert running["count"] == rm.cluster_metrics().data["clusterMetrics"]["appsRunning"]

    [listed] = rm.cluster_application_attempts(app).data["appAttempts"]["appAttempt"]
    attempt, master = listed["appAttemptId"], listed["containerId"]
    assert rm.cluster_application_attempt_info(app, attempt).data["amContainerId"] == master
    assert len(rm.cluster_application_attempt_containers(app, attempt).data["container"]) == 13
    assert rm.cluster_application_attempt_container_info(app, attempt, master).data["allocatedMB"] == "4096"
    assert rm.cluster_container_signal(master, "OUTPUT_THREAD_DUMP").data == {}


def test_an_application_from_submission_to_kill(rm):
    app = rm.cluster_new_application().data["application-id"]
    file = {"resource": "hdfs://nn:8020/a.jar", "type": "FILE", "visibility": "APPLICATION", "size": 1, "timestamp": 2}
    launch = {"commands": {"command": "sleep 1"}, "local-resources": {"entry": [{"key": "a.jar", "value": file}]}}
    size = {"memory": 1024, "vCores": 1}
    rm.cluster_submit_application(
        {"application-id": app, "queue": "reports", "resource": size, "am-container-spec": launch}
    )
    assert rm.cluster_application_state(app).data == {"state": "ACCEPTED"}

    rm.cluster_change_application_queue(app, "streaming")
    assert rm.cluster_get_application_queue(app).data == {"queue": "root.prod.streaming"}
    rm.cluster_change_application_priority(app, 4)
    assert rm.cluster_get_application_priority(app).data == {"priority": 4}
    expiry = "2100-01-01T00:00:00.000+0000"
    rm.cluster_update_application_timeout(app, "LIFETIME", expiry)
    assert rm.cluster_application_timeout(app, "LIFETIME").data["timeout"]["expiryTime"] == expiry
    assert rm.cluster_application_timeouts(app).data["timeouts"]["timeout"][0]["expiryTime"] == expiry

    assert rm.cluster_application_kill(app).data == {"state": "KILLED"}


def test_the_schedulers_settings(rm):
    key = "yarn.scheduler.capacity.maximum-applications"
    # The change is made, and then the client fails to parse Hadoop's plain-text reply as JSON.
    with pytest.raises(ValueError, match="Expecting value"):
        rm.cluster_modify_scheduler_conf_mutation({"global-updates": {"entry": [{"key": key, "value": "5000"}]}})

    assert {"name": key, "value": "5000"} in rm.cluster_scheduler_conf_mutation().data["property"]


def test_a_delegation_token_needs_kerberos_as_in_hadoop(rm):
    with pytest.raises(APIError, match="status: 403.*only with kerberos"):
        rm.cluster_new_delegation_token("ann")


@pytest.mark.parametrize("method", NOT_SERVED)
def test_a_route_that_is_not_served_says_so(rm, method):
    with pytest.raises(APIError, match="status: 404.*Nothing is served"):
        getattr(rm, method)(*NOT_SERVED[method])
