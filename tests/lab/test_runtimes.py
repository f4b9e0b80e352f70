"""What rests on the container runtime. `make test` runs these once more on containerd 2 with crun."""

import os

from tests.connections.together import side_by_side
from tests.support.cli import exit_code
from tests.support.cluster import images

READ = "--collect=target:/www/index.html", "--", "sh", "-c", "id -u; cat $TARGET_ROOT/www/index.html"
LIMITS = {"resources": {"limits": {"memory": "256Mi"}, "requests": {"memory": "8Mi"}}}


def reported_uid(pod):
    return pod.statuses()["app"].get("user", {}).get("linux", {}).get("uid")


def test_a_target_that_starts_as_root_and_drops_it_is_read(cli, make_namespace, make_pod):
    def scenario(level, uid):
        drops_root = {"command": ["su", "app", "-c", "exec httpd -f -p 8080 -h /www"]}
        pod = make_pod(namespace=make_namespace(level), container=LIMITS | drops_root)
        assert reported_uid(pod) == 0 or os.environ.get("LAB_CONTAINERD") != "2"
        done = cli.run(*pod.arguments, f"--collect-to={uid}", *READ)
        assert (done.code, done.out) == (0, f"{uid}\napp\n"), done

    side_by_side({"no policy": lambda: scenario(None, 0), "baseline": lambda: scenario("baseline", 10001)})


def test_a_scout_goes_only_where_the_runtime_does_not_report_the_user(cli, make_namespace, make_pod):
    pod = make_pod(namespace=make_namespace("baseline"), container=LIMITS | {"image": images.distroless})
    done = cli.run(*pod.arguments, "--collect-to=out", *READ)
    assert (done.code, done.out) == (0, "10001\ndistroless\n"), done
    assert len(pod.ephemeral()) == (1 if reported_uid(pod) else 2)


def test_a_direct_command_that_cannot_start_has_a_shells_exit_code(cli, make_pod, namespace):
    def scenario(command, code):
        done = cli.run(*make_pod(namespace=namespace).arguments, "--direct", "--", command)
        assert done.code == code, done

    cases = {"/absent": 127, "absent": 127, "/etc/passwd": 126, "/etc": 126}
    side_by_side({command: lambda case=(command, code): scenario(*case) for command, code in cases.items()})


def test_input_a_terminal_and_the_stop_work_over_each_transport(cli, make_pod, namespace):
    def scenario(transport):
        pod = make_pod(namespace=namespace, container=LIMITS)
        done = cli.run(*pod.arguments, transport, "-i", "--", "sh", "-c", "cat; exit 3", stdin=bytes(1 << 20))
        assert (done.code, done.stdout == bytes(1 << 20)) == (3, True), done
        shell = cli.terminal(*pod.arguments, transport, rows=31, columns=111)
        shell.expect(r"[#$] ")
        shell.sendline("stty size; exit 5")
        shell.expect("31 111")
        assert exit_code(shell) == 5
        pod.wait_all_ended()
        pod.assert_unharmed()

    side_by_side({each: lambda each=each: scenario(each) for each in ("--transport=websocket", "--transport=kubectl")})
