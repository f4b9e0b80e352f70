"""Proof that each check can fail: a bug for it, planted in a copy of the product, and a run that meets the bug."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from soak.checks import broken_promises
from soak.runs import Rig
from soak.scenarios import Fault, Moment, PodKind, Scenario

PRODUCT = Path(__file__).parents[1] / "kubectl_safedebug"
_PATIENCE = 45


@dataclass(frozen=True)
class Bug:
    check: str
    what: str
    file: str
    right: str
    wrong: str
    scenario: Scenario

    def plant(self, folder: Path) -> None:
        """`folder` then serves as PYTHONPATH."""
        path = shutil.copytree(PRODUCT, folder / PRODUCT.name, ignore=shutil.ignore_patterns("*.pyc")) / self.file
        if (text := path.read_text()).count(self.right) != 1:
            raise ValueError(f"{self.file} no longer has `{self.right}` just once. Bring soak/bugs.py up to date.")
        path.write_text(text.replace(self.right, self.wrong))

    def prove(self, rig: Rig, folder: Path) -> tuple[bool, str]:
        """The same run must pass without the bug, and fail its check with it."""
        rig.release(seen := rig.run(self.scenario), sound=not (broken := broken_promises(seen)))
        if broken:
            return False, f"the run fails even without the bug: {broken}"
        self.plant(folder)
        seen = rig.run(self.scenario, environment={"PYTHONPATH": str(folder)}, patience=_PATIENCE)
        rig.release(seen, sound=False)
        found = [how for check, how in broken_promises(seen) if check == self.check]
        return bool(found), found[0] if found else f"the check found nothing in {seen.finished}"


def _under(*faults: Fault, work: str = "command", shares_processes: bool = False) -> Scenario:
    """With this seed and number the command takes four seconds, so a fault at its first output meets it."""
    return Scenario(0, 2, work, faults, (PodKind(shares_processes=shares_processes),))


_CUT = Fault("cut", Moment("output"))
_KILL = Fault("signal", Moment("output"), "KILL")
_BROKEN_STREAM = "cut, why = True, error.message"
_COMMAND = "return self._relay(session, None if request.runs_direct else request.command, sink)"
_FOUND = "theirs, ours = read_marks(found), read_marks(spec)"

BUGS = [
    Bug(
        "hang",
        "a cut stream is waited for",
        "containers/remote_command.py",
        _BROKEN_STREAM,
        "threading.Event().wait()",
        _under(_CUT),
    ),
    Bug(
        "false result",
        "a cut stream counts as the command's end",
        "containers/remote_command.py",
        _BROKEN_STREAM,
        "return self._unfinished.clear() or setattr(self, '_code', 0)",
        _under(_CUT),
    ),
    Bug(
        "run twice",
        "a command is tried again after a cut",
        "operations/work.py",
        _COMMAND,
        f"with __import__('contextlib').suppress(ConnectionLost): {_COMMAND}\n            {_COMMAND}",
        _under(_CUT),
    ),
    Bug(
        "doubled",
        "a write whose reply was lost is repeated under a new name",
        "kube/pods.py",
        _FOUND,
        f"if not current.container('two'): return _appending(current, [spec | {{'name': 'two'}}])\n        {_FOUND}",
        _under(Fault("request", Moment("write"), "lose-reply")),
    ),
    Bug("left running", "the lease never ends", "keeper/keeper.sh", "|| leave lease", "|| renew", _under(_KILL)),
    Bug(
        "left running",
        "the client never says stop",
        "containers/resources.py",
        'link.ask("stop"',
        'link.ask("ping"',
        _under(),
    ),
    Bug(
        "left running",
        "our processes in the target are not recognised",
        "keeper/in_target/wrapper.sh",
        'ulimit -m "$2" || exit 1',
        ":",
        _under(_KILL, work="in-target"),
    ),
    Bug(
        "application restarted",
        "the keeper also ends the target's main process",
        "keeper/keeper.sh",
        "tidy() {",
        'tidy() {\n  kill -KILL "$_pid"',
        _under(shares_processes=True),
    ),
    Bug(
        "wrong cause",
        "a deleted pod is reported as a timeout",
        "base/errors.py",
        '__init__("pod-gone"',
        '__init__("timeout"',
        _under(Fault("delete", Moment("output"))),
    ),
]
