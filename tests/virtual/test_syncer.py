"""What real vclusters do, without the product. These pass on the real ones too, which keeps the stand-in honest."""

from tests.support.pods import idler
from tests.support.waiting import wait_until


def test_a_merge_patch_puts_the_second_container_first_and_an_old_vcluster_loses_it(vcluster):
    pod = vcluster.make_pod()
    for name in ("sidecar", "debug"):
        vcluster.admin.patch(f"{pod.path}/ephemeralcontainers", {"spec": {"ephemeralContainers": [idler(name)]}})
        pod.wait_state("sidecar", "running")
    vcluster.settle()

    assert pod.ephemeral_names() == ["debug", "sidecar"]
    arrived = ["sidecar"] if vcluster.generation == "old" else ["sidecar", "debug"]
    assert vcluster.host_pod(pod).ephemeral_names() == arrived


def test_appended_containers_arrive_with_their_mounts_but_an_old_vcluster_drops_the_target(vcluster):
    pod = vcluster.make_pod(automountServiceAccountToken=True)
    token_volume = pod.read()["spec"]["volumes"][0]["name"]
    pod.append(idler("sidecar", volumeMounts=[{"name": token_volume, "mountPath": "/account"}]))
    pod.wait_state("sidecar", "running")
    pod.append(idler("debug", targetContainerName="app"))
    pod.wait_state("debug", "running")

    assert pod.exec("cat", "/account/token", container="sidecar").stdout.startswith("eyJ")
    first_process = pod.exec("cat", "/proc/1/cmdline", container="debug").stdout
    on_host = vcluster.host_pod(pod).ephemeral()[1].get("targetContainerName")
    assert (on_host, "httpd" in first_process) == ((None, False) if vcluster.generation == "old" else ("app", True))


def test_a_new_vcluster_forwards_two_containers_of_one_request(new):
    pod = new.pod_with_skipped("first", "second")

    assert new.host_pod(pod).ephemeral_names() == ["first", "second"]


def test_an_old_vcluster_skips_all_but_the_last_entry_until_it_is_moved_to_the_end(old):
    pod = old.pod_with_skipped("first", "second")
    pod.append(idler("third"))
    pod.wait_state("third", "running")
    assert old.host_pod(pod).ephemeral_names() == ["second", "third"]

    move = {"op": "move", "from": "/spec/ephemeralContainers/0", "path": "/spec/ephemeralContainers/-"}
    old.admin.patch(f"{pod.path}/ephemeralcontainers", [move])
    pod.wait_state("first", "running")


def test_a_refusal_leaves_no_trace_and_on_a_new_vcluster_blocks_later_containers_and_freezes_the_status(vcluster):
    until_told = {"command": ["sh", "-c", "trap exit TERM; sleep 3600 & wait"]}
    pod = vcluster.pod_with_refused("greedy", container=until_told)
    host_pod = vcluster.host_pod(pod)
    vcluster.settle()
    events = vcluster.admin.get(
        f"/api/v1/namespaces/{pod.namespace}/events?fieldSelector=involvedObject.name={pod.name}"
    )
    assert "greedy" not in str(pod.read()["status"]) + str(events)

    pod.append(idler("modest"))
    vcluster.settle()
    host_pod.exec("kill", "1", check=False)
    wait_until(lambda: host_pod.statuses()["app"]["restartCount"], "the application's restart")
    vcluster.settle()

    seen = host_pod.ephemeral_names(), pod.statuses()["app"]["restartCount"]
    assert seen == ((["modest"], 1) if vcluster.generation == "old" else ([], 0))


def test_the_host_answers_log_requests_and_its_own_containers_show_in_the_virtual_status(vcluster):
    pod = vcluster.make_pod()
    host_pod = vcluster.host_pod(pod)
    host_pod.append(idler("hosts-own"))
    pod.wait_state("hosts-own", "running")

    def ask(name):
        return vcluster.admin.request("GET", f"{pod.path}/log?container={name}&limitBytes=1", tolerate=(400,))

    assert ask("absent").json()["message"] == f"container absent is not valid for pod {host_pod.name}"
    assert (ask("hosts-own").status, pod.ephemeral_names()) == (200, [])
