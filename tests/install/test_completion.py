"""What kubectl is told when Tab is pressed. A line ends in the word that is being typed."""

import socket

import pytest

from tests.support.pods import LivePod, pod_spec
from tests.support.waiting import wait_until

FILES, NO_FILES, NO_FILES_NO_SPACE = ":0", ":4", ":6"


def offered(cli, line, **keywords):
    done = cli.run("__complete", *line.split(" "), report=False, **keywords)
    assert (done.code, done.err) == (0, ""), done
    return [candidate.partition("\t")[0] for candidate in done.out.splitlines()]


def names(cli, line, **keywords):
    """Completion gives up on a cluster that is slow to answer, as a busy machine's may be. A user presses Tab again."""
    return wait_until(lambda: offered(cli, line, **keywords)[:-1], f"names for {line!r}")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("web --coll", ["--collect", "--collect-to", NO_FILES]),
        ("stop web --all-s", ["--all-sessions", NO_FILES]),
        ("list --sidec", [NO_FILES]),
        ("web --profile re", ["restricted", NO_FILES]),
        ("web -it --verify-host=re", ["require", NO_FILES]),
        ("web -qo ", ["json", "yaml", NO_FILES]),
        ("web --script ", [FILES]),
        ("web --image ", [NO_FILES]),
        ("web -- ls --co", [NO_FILES]),
        ("doc", ["doctor", NO_FILES]),
        ("dep", ["deployment/", NO_FILES_NO_SPACE]),
        ("nonsense/", [NO_FILES]),
        ("--unknown --timeout=soon --chunk-size 0 web-", [NO_FILES]),
    ],
)
def test_options_values_and_subcommands_need_no_cluster(offline_cli, line, expected):
    assert offered(offline_cli, line) == expected


def test_presets_come_from_the_config_file_and_a_broken_one_gives_none(offline_cli):
    config = offline_cli.config_home / "kubectl-safedebug" / "config.yaml"
    config.parent.mkdir(parents=True)
    config.write_text("presets: {net: {profile: netadmin}, jvm: {target-env: true}}")
    assert offered(offline_cli, "web --preset ") == ["jvm", "net", NO_FILES]
    config.write_text("presets: [")
    assert offered(offline_cli, "web --preset ") == [NO_FILES]


@pytest.fixture(scope="module")
def shop(cluster, module_namespace):
    """A namespace whose pods never run, since only their names matter."""
    spec = pod_spec(nodeSelector={"nowhere": "true"})
    spec["containers"].append(spec["containers"][0] | {"name": "proxy"})
    for name in ("web-0", "web-1", "list"):
        LivePod.create(cluster, module_namespace, name, wait=False, **spec)
    labels = {"app": "cart"}
    template = {"metadata": {"labels": labels}, "spec": pod_spec({"name": "cart-app"})}
    body = {
        "metadata": {"name": "cart"},
        "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template},
    }
    cluster.create(f"/apis/apps/v1/namespaces/{module_namespace}/deployments", body)
    return module_namespace


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("-n {} web", ["web-0", "web-1"]),
        ("--namespace={} web-0 web", ["web-1"]),
        ("resume -n{} pod/", ["pod/list", "pod/web-0", "pod/web-1"]),
        ("-n {} deploy/", ["deploy/cart"]),
        ("-n {} deployments ", ["cart"]),
        ("-n {} web-0 --target ", ["app", "proxy"]),
        ("-n {} deploy/cart --target=", ["cart-app"]),
        ("-n {} web-0 --copy-to copy -c p", ["proxy"]),
        ("-n kube-sys", ["kube-system"]),
    ],
)
def test_names_come_from_the_cluster(cli, shop, line, expected):
    assert names(cli, line.format(shop)) == expected


def test_a_pod_that_does_not_exist_has_no_containers(cli, shop):
    assert offered(cli, f"-n {shop} gone --target ") == [NO_FILES]


def test_contexts_and_the_chosen_contexts_namespace_are_used(offline_cli, cluster, shop):
    one, two = (cluster.write_kubeconfig(context=name, namespace=where) for name, where in (("a", "none"), ("b", shop)))
    both = {"kubeconfig": f"{one}:{two}"}
    assert offered(offline_cli, "--context ", **both) == ["a", "b", NO_FILES]
    assert offered(offline_cli, "web", **both) == [NO_FILES]
    assert names(offline_cli, "--context b web", **both) == ["web-0", "web-1"]


@pytest.mark.parametrize("listens", [False, True], ids=["refuses", "never answers"])
def test_a_cluster_that_does_not_answer_gives_no_names_and_no_noise(offline_cli, cluster, listens):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listens:
            server.listen()
        kubeconfig = cluster.write_kubeconfig(server=f"https://127.0.0.1:{server.getsockname()[1]}")
        assert offered(offline_cli, "--request-timeout=0 web", kubeconfig=kubeconfig) == [NO_FILES]
