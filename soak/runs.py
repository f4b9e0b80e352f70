"""One run: its pods, its command and its faults, and then what can be seen of it without asking the product."""

import shutil
import time
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from soak.faults import Strike
from soak.network import Network
from soak.pods import Pods, calls, strangers
from soak.scenarios import FOR_GOOD, LEASE, Fault, Scenario
from soak.work import Work, prepare
from tests.support.cli import Cli, Finished
from tests.support.cluster import RealCluster, unique
from tests.support.pods import LivePod
from tests.support.proxy import new_keys

PATIENCE = 480
"""Seconds past its faults for a command to end. It covers --timeout and each deadline of the clean-up, in a row."""
GRACE = 60
"""Seconds past the lease for a container's end to show in its pod's status."""


@dataclass
class SeenPod:
    live: LivePod
    earlier: list[str]
    deleted: bool = False
    calls: Counter[str] = field(default_factory=Counter)
    added: dict[str, str] = field(default_factory=dict)
    """By each new container's name, what it is to the product: `debug`, `scout` or a sidecar's name."""
    statuses: dict[str, dict] = field(default_factory=dict)
    strangers: list[str] = field(default_factory=list)

    @property
    def running(self) -> list[str]:
        return [name for name in self.added if "terminated" not in self.statuses.get(name, {}).get("state", {})]

    def look(self, token: str) -> None:
        self.added = {
            spec["name"]: next(each["value"] for each in spec["env"] if each["name"] == "SAFEDEBUG_NAME")
            for spec in self.live.ephemeral()
            if spec["name"] not in self.earlier
        }
        self.statuses, self.calls = self.live.statuses(), calls(self.live, token)


@dataclass
class Seen:
    scenario: Scenario
    folder: Path
    work: Work
    pods: list[SeenPod]
    finished: Finished
    struck: list[Fault]
    requests: int
    hung: bool
    programs: list[str] = field(default_factory=list)
    """Those that the command has left on this machine."""

    @property
    def signals(self) -> list[str]:
        return [name for fault in self.struck if fault.kind == "signal" for name in fault.how.split()]

    @property
    def could_not_clean_up(self) -> bool:
        """It was killed, or has said so."""
        said = ("Left without cleaning up", "did not confirm its stop", "To try the copy again")
        return self.hung or self.finished.code < 0 or any(words in self.finished.err for words in said)


class Rig:
    def __init__(self, cluster: RealCluster, namespace: str, folder: Path) -> None:
        self.cluster, self.namespace, self.folder = cluster, namespace, folder
        self.pods = Pods(cluster, namespace)
        self._keys = new_keys(cluster)

    def run(
        self,
        scenario: Scenario,
        *,
        environment: Mapping[str, str] = {},
        patience: float = PATIENCE,
        before: Callable[[], object] = int,
        after: Callable[[], object] = int,
    ) -> Seen:
        """`before` and `after` are called around the command, to keep step with a restart."""
        token = unique(f"run{scenario.number}")
        (temporary := (folder := self.folder / token) / "tmp").mkdir(parents=True)
        work = prepare(scenario, token, folder)
        pods = [SeenPod(live, live.ephemeral_names()) for live in map(self.pods.take, scenario.pods)]

        def delete_pod() -> None:
            if not pods[0].deleted:
                pods[0].deleted = True
                pods[0].look(token)
                pods[0].live.delete()

        words = [*(pod.live.name for pod in pods), "-n", self.namespace, "--transport", scenario.transport]
        words += [f"--lease={LEASE}s", f"--timeout={scenario.timeout}s", *work.options, *["--"] * bool(work.command)]
        with ExitStack() as stack:
            network = stack.enter_context(closing(Network(self.cluster, self._keys, scenario.round_trip)))
            threads = stack.enter_context(ThreadPoolExecutor())
            cli = stack.enter_context(closing(Cli(folder, network.kubeconfig)))
            strikes = [Strike(fault, network, delete_pod) for fault in scenario.faults]
            before()
            running = cli.start(*words, *work.command, env={"TMPDIR": temporary, **environment})
            striking = [threads.submit(strike.carry_out, running) for strike in strikes]
            lasting = sum(fault.seconds for fault in scenario.faults if fault.seconds != FOR_GOOD)
            try:
                finished, hung = running.finish(work.stdin, lasting + patience), False
            except AssertionError:
                running.close()
                finished, hung = running.so_far(), True
            for each in striking:
                each.result()
        after()
        struck = [strike.fault for strike in strikes if strike.struck]
        seen = Seen(scenario, folder, work, pods, finished, struck, len(network.seen), hung)
        self._await_ends(seen, min(GRACE, patience))
        seen.programs = _programs_that_name(temporary)
        (folder / "stderr").write_bytes(finished.stderr)
        (folder / "requests").write_text(
            "".join(f"{each.at:.3f} {each} {each.target[:150]}\n" for each in network.seen)
        )
        # Each holds its connections' buffers, which the collector of cycles would be slow to free.
        network.seen.clear()
        return seen

    def release(self, seen: Seen, *, sound: bool) -> None:
        """The files of a run that failed are kept."""
        for pod, kind in zip(seen.pods, seen.scenario.pods, strict=True):
            if sound and not (pod.deleted or pod.running):
                self.pods.give_back(pod.live, kind)
            else:
                pod.live.delete()
        if sound:
            shutil.rmtree(seen.folder)

    def _await_ends(self, seen: Seen, grace: float) -> None:
        for pod in (each for each in seen.pods if not each.deleted):
            # A final copy holds its containers until their TTL, so that no file is lost with the client.
            may_be_held = seen.work.files and seen.could_not_clean_up
            _await_end(pod, seen.work.token, LEASE + (5 if may_be_held else grace))
            if may_be_held and pod.running:
                with closing(Cli(seen.folder, self.cluster.kubeconfig)) as cli:
                    cli.run("stop", *pod.live.arguments, "--all-sessions")
                _await_end(pod, seen.work.token, grace)
            if seen.work.in_target and pod.added:
                pod.strangers = strangers(pod.live) and strangers(pod.live)


def _await_end(pod: SeenPod, token: str, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    pod.look(token)
    while pod.running and time.monotonic() < deadline:
        time.sleep(1.5)
        pod.look(token)


def _programs_that_name(folder: Path) -> list[str]:
    """Each kubectl that carries a stream has its kubeconfig there. It gets a while to notice that it is alone."""
    for _ in range(20):
        found = []
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                found += [f"{path.parent.name}: {words!r}" for words in [path.read_bytes()] if bytes(folder) in words]
        if not found:
            break
        time.sleep(1)
    return found
