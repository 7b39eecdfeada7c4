"""Drives a cluster with yarn-api-client. The arguments are the web addresses of the ResourceManager and a node, and a user."""

import sys
import time
from collections.abc import Callable
from typing import Any

from yarn_api_client import NodeManager, ResourceManager
from yarn_api_client.auth import SimpleAuth
from yarn_api_client.errors import APIError

rm_address, node_address, user = sys.argv[1:]
rm = ResourceManager([f"http://{rm_address}"], auth=SimpleAuth(user))
anonymous = ResourceManager([f"http://{rm_address}"])
node = NodeManager(f"http://{node_address}", auth=SimpleAuth(user))


def until(done: Callable[[], Any]) -> Any:
    while not (result := done()):
        time.sleep(0.05)
    return result


def submit(command: str) -> str:
    app: str = rm.cluster_new_application().data["application-id"]
    rm.cluster_submit_application({
        "application-id": app, "application-name": "from python", "application-type": "SCRIPT", "queue": "a", "max-app-attempts": 1,
        "resource": {"memory": 256, "vCores": 1}, "application-tags": {"tag": ["nightly"]},
        "am-container-spec": {"commands": {"command": command}, "environment": {"entry": [{"key": "CODE", "value": "7"}]}},
    })
    return app


assert anonymous.cluster_information().data["clusterInfo"]["haState"] == "ACTIVE"
assert anonymous.cluster_metrics().data["clusterMetrics"]["totalMB"] == 4096
assert anonymous.cluster_scheduler_queue("a")["capacity"] == 50.0
node_id: str = anonymous.cluster_nodes(states=["RUNNING"]).data["nodes"]["node"][0]["id"]
assert anonymous.cluster_node(node_id).data["node"]["availMemoryMB"] == 4096
assert anonymous.cluster_node_container_memory() == 4096

app = submit("sleep 600")
until(lambda: rm.cluster_application(app).data["app"]["launchTime"])
listed = anonymous.cluster_applications(states=["ACCEPTED"], user=user, queue="a", application_types=["script"], application_tags=["nightly"], limit=5)
assert [found["id"] for found in listed.data["apps"]["app"]] == [app]
assert anonymous.cluster_application_statistics(states=["ACCEPTED"]).data["appStatInfo"]["statItem"][0]["count"] == 1
attempt: dict[str, Any] = rm.cluster_application_attempts(app).data["appAttempts"]["appAttempt"][0]
assert rm.cluster_application_attempt_info(app, attempt["appAttemptId"]).data["amContainerId"] == attempt["containerId"]
assert rm.cluster_application_attempt_containers(app, attempt["appAttemptId"]).data["container"]["allocatedMB"] == "256"
assert rm.cluster_application_attempt_container_info(app, attempt["appAttemptId"], attempt["containerId"]).data["nodeId"] == node_id

assert node.node_information().data["nodeInfo"]["id"] == node_id
assert node.node_application(app).data["app"]["user"] == user
assert node.node_container(attempt["containerId"]).data["container"]["totalMemoryNeededMB"] == 256

assert rm.cluster_change_application_queue(app, "b").data == rm.cluster_get_application_queue(app).data == {"queue": "root.b"}
assert rm.cluster_change_application_priority(app, 3).data == rm.cluster_get_application_priority(app).data == {"priority": 3}
rm.cluster_update_application_timeout(app, "LIFETIME", "2099-01-01T00:00:00.000+0000")
assert rm.cluster_application_timeout(app, "LIFETIME").data["timeout"]["expiryTime"].startswith(("2099", "2098"))
assert rm.cluster_application_timeouts(app).data["timeouts"]["timeout"][0]["remainingTimeInSeconds"] > 0

try:
    anonymous.cluster_application_kill(app)
except APIError as refusal:
    assert "401" in str(refusal), refusal
else:
    raise AssertionError("an anonymous caller killed an application")
rm.cluster_application_kill(app)
until(lambda: rm.cluster_application_state(app).data["state"] == "KILLED")

failing = submit("exit $CODE")
until(lambda: rm.cluster_application_state(failing).data["state"] == "FAILED")
assert " 7" in rm.cluster_application(failing).data["app"]["diagnostics"]
print("done")
