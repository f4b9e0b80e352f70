"""The installed command through a faulty proxy, with a job whose every effect can be checked afterwards."""

from tests.support.cluster import images, unique
from tests.support.pods import LivePod

INPUT = b"".join(b"%d\n" % number for number in range(60_000))
EXIT_CODE = 3
_JOB = f'echo ran >>"/tally/$0"; echo "$0" >/tmp/dump; cat; echo done >&2; exit {EXIT_CODE}'


def tally_pod(cluster, namespace):
    """Its volume keeps count of the jobs, also once their containers have gone."""
    return LivePod.create(
        cluster,
        namespace,
        container={"volumeMounts": [{"name": "tally", "mountPath": "/tally"}]},
        volumes=[{"name": "tally", "emptyDir": {}}],
        wait=False,
    )


class Run:
    """Starts at once. No other run may use the pod until this one has finished."""

    def __init__(self, cli, proxy, pod, *options, sidecar=False, collect=False):
        self.pod, self.name = pod, unique("run")
        self.roles = ["helper", "debug"] if sidecar else ["debug"]
        self.dump = cli.folder / self.name / "debug/tmp/dump" if collect else None
        self._before = pod.ephemeral_names()
        words = [*pod.arguments, "-i", "--mount=tally:/tally:rw", *options]
        if sidecar:
            words += [f"--sidecar=helper={images.busybox}", "--sidecar-ready=helper=true"]
        if collect:
            words += ["--collect=/tmp/dump", f"--collect-to={self.name}"]
        self.running = cli.start(*words, "--", "sh", "-c", _JOB, self.name, kubeconfig=proxy.kubeconfig)

    def finish(self):
        self.result = self.running.finish(INPUT, 200)
        self.added = self.pod.ephemeral_names()[len(self._before) :]
        return self

    def times_run(self):
        return self.pod.exec("cat", f"/tally/{self.name}", check=False).stdout.count("ran")

    def assert_nothing_twice(self):
        assert [name.partition("-")[0] for name in self.added] == self.roles[: len(self.added)], self.result
        assert self.times_run() <= 1, self.result
        assert INPUT.startswith(self.result.stdout), self.result

    def assert_right(self):
        result = self.result
        assert (result.code, result.stdout == INPUT, "done\n" in result.err) == (EXIT_CODE, True, True), result
        assert [name.partition("-")[0] for name in self.added] == self.roles, result
        assert [container["name"] for container in result.pod["containers"]] == self.added
        assert self.times_run() == 1
        if self.dump:
            assert self.dump.read_text() == f"{self.name}\n", result

    def await_containers_end(self):
        for name in self.added:
            self.pod.wait_state(name, "terminated", 90)
