"""`until: target-ends` and `output: log`: what only the cluster can tell about the target."""

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import Cancelled, SafedebugError
from kubectl_safedebug.base.text import MI, last_lines, printable
from kubectl_safedebug.kube.errors import ApiError
from kubectl_safedebug.model.events import Caution, Fact
from kubectl_safedebug.model.outcome import Finding
from kubectl_safedebug.plan.status.application import End
from kubectl_safedebug.recipes.place import Containers

LAST_LOG = "last.log"

_LONGEST_LOG = {"limitBytes": str(16 * MI)}
_LOG_SECONDS = 20
_QUIET_SECONDS = 1
_MEANINGS = {
    "OOMKilled": "The kernel killed it for want of memory.",
    137: "That is SIGKILL: after a failed liveness probe, a deletion, or an OOM kill.",
    139: "That is SIGSEGV, a crash in native code.",
    134: "That is SIGABRT: the program gave up by itself.",
    143: "That is SIGTERM: a failed liveness probe, a deletion or a drain asked it to stop.",
    0: "It finished by itself, or obeyed a request to stop.",
}


def explain_end(containers: Containers, end: End, deadline: Deadline) -> tuple[Finding, str]:
    """Saves the target's last log. Returns why it ended, and the words for the terminal."""
    meaning = _MEANINGS.get(end.reason) or _MEANINGS.get(end.details.get("exitCode", ""), "")
    message = f"Container {end.container} ended at {end.details.get('finishedAt')}: {end}. {meaning}".strip()
    words = message
    try:
        log = _last_log(containers, end, deadline.within(_LOG_SECONDS))
    except Cancelled:
        raise
    except SafedebugError as error:
        containers.notify(Caution(f"Its last log could not be read: {error.message}"))
    else:
        file = containers.new_file(LAST_LOG, draft=False)
        file.write(log)
        containers.notify(Fact(f"Saved {containers.keep(file).local}, the end of its log."))
        words += f"\nIts last log:\n{last_lines(log)}" if log.strip() else "\nIts log is empty."
    return Finding("ended", "problem", message), printable(words)


def _last_log(containers: Containers, end: End, deadline: Deadline) -> bytes:
    """The log becomes the previous one as the container restarts, which may happen between any two requests."""
    patience = deadline.within(_LOG_SECONDS / 2)
    while True:
        previous = _has_successor(containers, end, deadline)
        query = {"tailLines": "2000", "previous": str(previous).lower(), **_LONGEST_LOG}
        try:
            log = containers.target_log(query, deadline)
        except ApiError as error:
            # While the next run starts, the kubelet has neither log to give.
            if error.status not in (400, 404) or patience.expired:
                raise
            deadline.sleep(0.5)
            continue
        if previous or not _has_successor(containers, end, deadline):
            return log


def _has_successor(containers: Containers, end: End, deadline: Deadline) -> bool:
    """A container that restarts does so at once the first time, and its status tells only later."""
    waiting = deadline.within(3 if end.restarts else 0)
    while (state := containers.target_state(deadline)) == "terminated" and not waiting.expired:
        waiting.sleep(0.3)
    return state != "terminated"


class LogSince:
    """The target's log from now on. Times are the node's own, since ours may be off."""

    def __init__(self, containers: Containers, deadline: Deadline) -> None:
        self._containers = containers
        last = containers.target_log({"timestamps": "true", "tailLines": "1"}, deadline.within(_LOG_SECONDS))
        self._start = last.partition(b" ")[0]

    def read(self, deadline: Deadline) -> bytes:
        """Returns the log once it has stopped growing, or after a few seconds if it never does."""
        patience, seen = deadline.within(5), b""
        while True:
            deadline.sleep(_QUIET_SECONDS)
            before, seen = seen, self._so_far(deadline.within(_LOG_SECONDS))
            if patience.expired or (seen and seen == before):
                return seen

    def _so_far(self, deadline: Deadline) -> bytes:
        since = {"sinceTime": self._start.decode(errors="replace")} if self._start else {}
        log = self._containers.target_log({"timestamps": "true", **since, **_LONGEST_LOG}, deadline)
        lines = (line.partition(b" ") for line in log.splitlines(keepends=True))
        return b"".join(text for stamp, _, text in lines if stamp > self._start)
