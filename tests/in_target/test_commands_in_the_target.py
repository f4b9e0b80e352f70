"""Standing where the application stands, with the debug image's tools."""

import json

import pytest

from tests.budget.shops import IDENTITY, Shop
from tests.support.cli import exit_code
from tests.support.cluster import images
from tests.support.errors import failure
from tests.support.waiting import wait_until

LOCKED_DOWN = {
    "securityContext": IDENTITY | {"readOnlyRootFilesystem": True},
    "workingDir": "/app",
    "env": [{"name": "GREETING", "value": "from the spec"}],
}
WHAT_PYTHON_GOT = (
    "import json, os; libraries = {line.split()[-1] for line in open('/proc/self/maps') if '.so' in line}; "
    "print(json.dumps([sorted(libraries), dict(os.environ)]))"
)


@pytest.fixture(scope="module")
def shop(cluster):
    namespace = cluster.create_namespace("restricted")
    yield Shop.open(cluster, namespace, memory="256Mi", container=LOCKED_DOWN)
    cluster.delete_namespace(namespace)


@pytest.mark.parametrize("image", ["tools", "busybox", "debian"])
def test_it_sees_what_the_application_sees_and_both_images_programs_run(session_of, shop, image):
    with session_of(shop, image=getattr(images, image), in_target=True, env={"EXTRA": "a $b 'c'"}) as session:

        def output(command, **keywords):
            done = session.run(command, container="target", **keywords)
            assert (done.exit_code, done.stderr) == (0, b""), done
            return done.stdout.decode()

        assert output('pwd; id -u; id -g; ls; echo "$GREETING/$EXTRA"').splitlines() == [
            *("/app", "10001", "10001", "shop.py"),
            "from the spec/a $b 'c'",
        ]
        assert output("find /app -name '*.py' | xargs grep -c 'def price_basket' | sh -c cat") == "1\n"
        assert output(["sh"], input="cat /etc/passwd | cut -d: -f1 | sort | head -n 1") == "nobody\n"
        assert output(["python3", "-c", "import subprocess; subprocess.run(['basename', '/a/b'])"]) == "b\n"

        libraries, variables = json.loads(output(f'python3 -c "{WHAT_PYTHON_GOT}"'))
        assert any("libc.so" in each for each in libraries)
        assert all(shop.python(f"import os; print(os.path.exists({each!r}))") == "True" for each in libraries[:1])
        assert not [name for name in variables if name.startswith(("LD_", "SAFEDEBUG_"))]
        assert variables["PATH"].startswith("/bin:/proc/")

        assert session.run(["no-such-program"], container="target").exit_code == 127
        assert session.run("echo out; echo err >&2; exit 7", container="target").stderr == b"err\n"
        assert session.run("ls /app").exit_code != 0
        assert len(session.outcome().containers) == 1
    shop.assert_unharmed()


def test_the_targets_program_comes_before_an_applet_of_the_same_name_and_resume_goes_there_too(cli, make_pod):
    pod = make_pod(container={"image": images.gnu, "command": ["sleep", "3600"], "securityContext": IDENTITY})
    done = cli.run(*pod.arguments, "--in-target", "--keep", "--", "ls", "--version")
    assert (done.code, "GNU coreutils" in done.out, "--in-target" in done.err) == (0, True, True), done
    again = cli.run("resume", *pod.arguments, "--in-target", "--", "cat", "/www/index.html")
    assert (again.code, again.out, len(pod.ephemeral())) == (0, "gnu\n", 1), again
    pod.wait_all_ended()


def test_the_shell_names_pod_and_target_has_job_control_and_writes_nothing(cli, make_pod):
    pod = make_pod(
        container={"image": images.python, "securityContext": IDENTITY, "env": [{"name": "HOME", "value": "/tmp"}]}
    )
    child = cli.terminal(*pod.arguments, "--in-target", "--image", images.debian)
    child.expect("You are in app")
    child.expect(f"{pod.name}[^\n]*target")
    child.sendline("python3 -c 'import time; print(dict(job=6 * 7), flush=True); time.sleep(600)'")
    child.expect_exact("{'job': 42}")
    child.sendcontrol("z")
    child.expect("Stopped")
    child.sendline("kill -9 %1; wait; exit 5; exit 5")
    assert exit_code(child) == 5
    assert pod.exec("/bin/python3", "-c", "import os; print(os.listdir('/tmp'))").stdout.strip() == "[]"


def test_a_script_finds_the_identity_that_only_the_image_knows(cli, make_pod):
    pod = make_pod(container={"image": images.java})
    script = cli.folder / "steps.yaml"
    steps = [{"run": "/jre/bin/java -version; id -u", "in": "target", "match": "10001"}, {"run": "test ! -e /jre"}]
    script.write_text(json.dumps({"version": 1, "steps": steps}))
    done = cli.run(*pod.arguments, "--image", images.tools, "--script", script)
    assert (done.code, "OpenJDK" in done.err) == (0, True), done


def test_a_debug_session_that_was_not_made_for_it_adds_a_second_container(session_of, make_pod):
    pod = make_pod(container={"image": images.distroless, "securityContext": IDENTITY})
    with session_of(pod, run_as="0") as session:
        assert session.run(["cat", "/www/index.html"], container="target").stdout == b"distroless\n"
        assert session.run(["cat", "/www/index.html"]).stdout == b"busybox\n"
        assert [name for name, _ in session.outcome().containers] == pod.ephemeral_names()
    pod.wait_all_ended()


def test_a_target_that_started_as_root_and_gave_it_up_is_entered_as_root(cli, make_pod):
    program = "import os; os.setgid(999); os.setuid(999); os.execv('/bin/python3', ['python3', '/app/shop.py'])"
    pod = make_pod(
        container={
            "image": images.python,
            "command": ["/bin/python3", "-c", program],
            "securityContext": {"runAsUser": 0},
        }
    )
    done = cli.run(*pod.arguments, "--in-target", "--", "sh", "-c", "id -u; ls /app")
    assert (done.code, done.out) == (0, "0\nshop.py\n"), done


def test_a_target_that_gave_up_its_images_root_is_entered_as_root(cli, make_pod):
    command = ["busybox", "start-stop-daemon", "-S", "-c", "app", "-n", "none", "-a", "/bin/sleep", "--", "600"]
    pod = make_pod(container={"image": images.busybox, "command": command})
    wait_until(lambda: "\t10001\t" in pod.exec("grep", "^Uid", "/proc/1/status").stdout, "root to be given up")
    done = cli.run(*pod.arguments, "--in-target", "--", "id", "-u")
    assert (done.code, done.out) == (0, "0\n"), done
    pod.wait_all_ended()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"run_as": "20002:20002"}, "uid 10001"),
        ({"custom": {"securityContext": {"readOnlyRootFilesystem": True}}}, "read-only"),
    ],
)
def test_what_cannot_work_is_refused_before_the_write(session_of, shop, settings, cause):
    before = shop.ephemeral_names()
    error = failure(session_of(shop, in_target=True, **settings).__enter__)
    assert (error.code, cause in error.message) == ("cannot-enter-target", True), error
    assert shop.ephemeral_names() == before


@pytest.mark.parametrize("flag", ["--no-target", "--direct", "--attach=false"])
def test_options_that_rule_it_out_are_usage_errors(offline_cli, flag):
    done = offline_cli.run("web", "--in-target", flag, "--", "true")
    assert (done.error_code, "--in-target" in done.err) == ("usage", True), done
