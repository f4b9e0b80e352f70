"""`auto` under real ValidatingAdmissionPolicies and Pod Security, and what is said when nothing fits."""

from tests.identity import policies
from tests.support.cluster import images, rule, rules_of
from tests.support.pods import RESTRICTED, idler

READ = ("--", "sh", "-c", "echo $(id -u):$(id -g); cat $TARGET_ROOT/www/index.html")
HARDENED = (policies.DROP_ALL, policies.DROP_NET_RAW, policies.NO_ESCALATION, policies.SECCOMP)


def test_a_root_image_is_read_under_a_policy_that_drops_every_capability(cli, make_pod, admission):
    pod = make_pod(container={"securityContext": {"capabilities": {"drop": ["ALL"]}}})
    admission.demand(pod, *HARDENED, policies.ADD_NOTHING)
    done = cli.run(*pod.arguments, *READ)
    assert (done.code, done.out, len(pod.ephemeral())) == (0, "0:0\napp\n", 1), done
    assert "root, no capabilities" in done.err


def test_a_policy_that_only_wants_them_named_still_lets_root_read_anyone(cli, make_pod, admission):
    pod = make_pod(container={"image": images.distroless})
    admission.demand(pod, *HARDENED)
    done = cli.run(*pod.arguments, *READ)
    assert (done.code, done.out, len(pod.ephemeral())) == (0, "0:0\ndistroless\n", 1), done


def test_every_demand_that_can_be_met_is_met_at_once(cli, make_pod, admission):
    limits = {"limits": {"memory": "256Mi"}, "requests": {"memory": "8Mi"}}
    pod = make_pod(container={"image": images.distroless, "resources": limits})
    admission.demand(
        pod, *HARDENED, policies.ADD_NOTHING, policies.NON_ROOT, policies.NON_ROOT_GROUP, policies.READ_ONLY
    )
    assert cli.run(*pod.arguments, "--push", f"{__file__}:/tmp/x", "--", "true").error_code == "read-only"
    pod.assert_untouched()
    done = cli.run(*pod.arguments, "--collect", "target:/www", "--collect-to", "out", *READ)
    assert (done.code, done.out) == (0, "10001:10001\ndistroless\n"), done
    assert done.err.count("/tmp cannot be written") == 1
    assert (cli.folder / "out/target/www/index.html").read_text() == "distroless\n"
    pod.wait_all_ended()


def test_a_demand_that_cannot_be_met_is_quoted_with_the_way_on(cli, pod, admission):
    admission.demand(pod, policies.NO_STDIN)
    done = cli.run(*pod.arguments, "--", "true")
    assert (done.code, done.error_code) == (125, "refused"), done
    assert policies.NO_STDIN[1] in done.err and "--direct" in done.report["error"]["fix"]
    pod.assert_untouched()
    assert cli.run(*pod.arguments, "--direct", "--", "echo", "ran").out == "ran\n"


def test_a_target_that_no_admitted_user_can_read_is_refused_untouched(cli, make_pod, admission):
    pod = make_pod(container={"securityContext": {"runAsUser": 0, "runAsGroup": 0, "capabilities": {"drop": ["ALL"]}}})
    admission.demand(pod, policies.NON_ROOT)
    done = cli.run(*pod.arguments, "--collect", "target:/www", "--", "true")
    assert (done.code, done.error_code) == (125, "target-unreadable"), done
    assert "it runs as root" in done.err and policies.NON_ROOT[1] in done.err
    pod.assert_untouched()


def test_an_older_entry_that_pod_security_objects_to_is_named(cli, cluster, namespace, make_pod):
    pod = make_pod(container={"securityContext": RESTRICTED | {"runAsGroup": 10001}})
    pod.append(idler("last-night", securityContext={"capabilities": {"add": ["SYS_ADMIN"]}}))
    label = {"pod-security.kubernetes.io/enforce": "baseline"}
    cluster.patch(f"/api/v1/namespaces/{namespace}", {"metadata": {"labels": label}})
    done = cli.run(*pod.arguments, "--", "true")
    error = done.report["error"]
    assert (done.code, error["code"], pod.ephemeral_names()) == (125, "refused", ["last-night"]), done
    assert "violates PodSecurity" in error["message"] and "objects to last-night" in error["message"]
    assert "--copy-to" in error["fix"] and "--profile" not in error["fix"]
    assert cli.run(*pod.arguments, "--copy-to", "twin", *READ).out == "10001:10001\napp\n"


def test_what_the_container_refers_to_is_looked_at_as_far_as_the_user_may(cli, cluster, namespace, make_pod, make_user):
    secret = f"/api/v1/namespaces/{namespace}/secrets"
    cluster.create(secret, {"metadata": {"name": "db"}, "stringData": {"password": "hunter2"}})
    env = [{"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}}]
    pod = make_pod(container={"env": env}, volumes=[{"name": "unused", "configMap": {"name": "gone"}}])
    cluster.patch(f"{secret}/db", [{"op": "move", "from": "/data/password", "path": "/data/renamed"}])
    asked = (*pod.arguments, "--target-env", "--mount", "unused:/mnt")

    done = cli.run(*asked, "-v", "9", "--", "true")
    assert (done.code, done.error_code) == (125, "container-config"), done
    assert "PASSWORD needs the key password" in done.err and "volume unused needs ConfigMap gone" in done.err
    assert "hunter2" not in done.err and "aHVudGVyMg" not in done.err
    pod.assert_untouched()

    narrow = make_user(*rules_of("user.yaml"), rule("configmaps", "get"))
    done = cli.run("doctor", *pod.arguments, "--target-env", kubeconfig=narrow)
    assert (done.code, "could not look whether these are there: Secret db" in " ".join(done.out.split())) == (
        0,
        True,
    ), done
