"""The promises, each as a function that yields the ways in which a run has broken it."""

import hashlib
import signal
from collections import Counter
from collections.abc import Iterator

from soak.faults import causes
from soak.runs import Seen, SeenPod
from soak.scenarios import LEASE
from soak.work import COLLECTED


def broken_promises(seen: Seen) -> list[tuple[str, str]]:
    return [(name, how) for name, check in CHECKS.items() for how in check(seen)]


def no_hang(seen: Seen) -> Iterator[str]:
    if seen.hung:
        yield "the command did not end"


def no_false_result(seen: Seen) -> Iterator[str]:
    finished, work = seen.finished, seen.work
    for pod in seen.pods:
        entry, output = _entry(seen, pod), _output(seen, pod)
        if work.stdout is not None and not work.stdout.startswith(output):
            yield f"stdout is not what the command wrote: it ends in {output[-60:]!r}"
        yield from _false_files(seen, entry)
        if entry.get("exit_code") is not None:
            yield from _false_end(seen, pod, entry)
        elif entry and not entry["error"] and not finished.report["error"]:
            yield "the report has neither an exit code nor an error"
    if not finished.report:
        if finished.code == 0:
            yield "exit code 0, with no report"
    elif finished.report["exit_code"] != finished.code and finished.code >= 0:
        yield f"exit code {finished.code}, but {finished.report['exit_code']} in the report"
    elif finished.code >= 0 and (finished.code == 0 if _errors(seen) else finished.code != work.exit_code):
        yield f"exit code {finished.code} for a command that gives {work.exit_code}, with errors {_errors(seen)}"
    if "Nothing was changed" in finished.err and len(seen.pods) == 1 and seen.pods[0].added:
        yield f"it says that nothing was changed, but added {list(seen.pods[0].added)}"


def _false_end(seen: Seen, pod: SeenPod, entry: dict) -> Iterator[str]:
    """An exit code in the report says that the work ran to its end."""
    work = seen.work
    if entry["exit_code"] != work.exit_code:
        yield f"the report has exit code {entry['exit_code']}, and the work gives {work.exit_code}"
    if work.stdout is not None and len(_output(seen, pod)) < len(work.stdout):
        yield f"an exit code, but only {len(_output(seen, pod))} of {len(work.stdout)} bytes of stdout"
    if not pod.deleted and (missing := [name for name in work.calls if not pod.calls[name]]):
        yield f"an exit code, but the application never heard {missing}"
    if not _errors(seen):
        yield from (f"{name} was not collected" for name in work.files if not (seen.folder / COLLECTED / name).exists())


def _false_files(seen: Seen, entry: dict) -> Iterator[str]:
    for file in entry.get("files", ()):
        path = seen.folder / file["local"]
        if not path.exists() or hashlib.sha256(path.read_bytes()).hexdigest() != file["sha256"]:
            yield f"{file['local']} is not what the report says"
    # Work that never began may have left half a file in the pod, and a true copy of that is no fault.
    for name, data in seen.work.files.items() if "ended" in seen.pods[0].calls else ():
        if data is not None and (path := seen.folder / COLLECTED / name).exists() and path.read_bytes() != data:
            yield f"{name} differs from its original"


def nothing_run_twice(seen: Seen) -> Iterator[str]:
    for pod in seen.pods:
        yield from (f"`{name}` was called {count} times" for name, count in pod.calls.items() if count > 1)


def no_container_doubled(seen: Seen) -> Iterator[str]:
    for pod in seen.pods:
        if extra := Counter(pod.added.values()) - Counter(["debug", "scout", *seen.work.sidecars]):
            yield f"one {', '.join(extra)} too many among {list(pod.added)}"
        reported = {each["name"] for each in _entry(seen, pod).get("containers", ())}
        if not seen.could_not_clean_up and (unreported := pod.added.keys() - reported):
            yield f"the report does not name {sorted(unreported)}"


def nothing_left_running(seen: Seen) -> Iterator[str]:
    yield from (f"on this machine: {program}" for program in seen.programs)
    for pod in (each for each in seen.pods if not each.deleted):
        for name in pod.running:
            # A kubelet that is killed between creating and starting a container leaves it so for ever.
            if pod.statuses.get(name, {}).get("state") != {"waiting": {}}:
                yield f"{name} still runs after its lease"
            elif "created and never started" not in seen.finished.err and not seen.signals:
                yield f"{name} was created and never started, and nobody said so"
        yield from (f"in the target: {process}" for process in pod.strangers)
        # A client that came through without a word of trouble must not have left the stop to the lease.
        cut_off = any(fault.seconds > LEASE or fault.kind == "restart" for fault in seen.struck)
        if not (seen.could_not_clean_up or _errors(seen) or cut_off):
            for name in pod.added:
                if "lease" in pod.statuses.get(name, {}).get("state", {}).get("terminated", {}).get("message", ""):
                    yield f"{name} was never stopped, and ran until its lease ended"


def no_application_restarted(seen: Seen) -> Iterator[str]:
    for pod in (each for each in seen.pods if not each.deleted):
        status = pod.statuses["app"]
        if status["restartCount"] or "running" not in status["state"]:
            yield f"the application has {status['restartCount']} restarts, and is {status['state']}"


def the_true_cause(seen: Seen) -> Iterator[str]:
    finished = seen.finished
    if not finished.report:
        # Until Python has started there is nobody to take a signal.
        if not (seen.hung or "KILL" in seen.signals or (seen.signals and not seen.requests)):
            yield f"exit code {finished.code}, with no report"
        return
    for pod in seen.pods:
        entry = _entry(seen, pod)
        possible = {code for fault in seen.struck if fault.kind != "delete" or pod.deleted for code in causes(fault)}
        if (error := entry.get("error")) and error["code"] not in possible:
            yield f"`{error['code']}` is not among {sorted(possible)}: {error['message']}"
        blamed = entry.get("application", {}).get("restarts")
        if blamed and blamed != pod.statuses["app"]["restartCount"]:
            yield f"the report counts {blamed} restarts of the application"
    error, of_pods = finished.report["error"], [entry["error"] for entry in finished.report["pods"]]
    if error and error not in of_pods and not any(error["code"] in causes(fault) for fault in seen.struck):
        yield f"the run ended with `{error['code']}`: {error['message']}"
    by_signal = {128 + signal.Signals[f"SIG{name}"] for name in seen.signals}
    if "interrupted" in _errors(seen) and finished.code not in by_signal | {-signal.SIGKILL}:
        yield f"exit code {finished.code} after {seen.signals}"
    if "Traceback" in finished.err:
        yield "a traceback was printed"


def _entry(seen: Seen, pod: SeenPod) -> dict:
    entries = seen.finished.report["pods"] if seen.finished.report else ()
    return next((entry for entry in entries if entry["pod"] == pod.live.name), {})


def _errors(seen: Seen) -> list[str]:
    report = seen.finished.report
    return [each["error"]["code"] for each in (report, *report["pods"]) if each["error"]] if report else []


def _output(seen: Seen, pod: SeenPod) -> bytes:
    """Over many pods a line that was cut short gets a newline, so the last counts only if it is the true last."""
    if len(seen.pods) == 1:
        return seen.finished.stdout
    prefix = f"[{pod.live.name}] ".encode()
    lines = [line[len(prefix) :] for line in seen.finished.stdout.splitlines(True) if line.startswith(prefix)]
    whole = b"".join(lines)
    return whole if whole == seen.work.stdout else whole.removesuffix(b"\n")


CHECKS = {
    "hang": no_hang,
    "false result": no_false_result,
    "run twice": nothing_run_twice,
    "doubled": no_container_doubled,
    "left running": nothing_left_running,
    "application restarted": no_application_restarted,
    "wrong cause": the_true_cause,
}
