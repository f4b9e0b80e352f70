"""Warnings during a started debug session: its target, sidecars, budget and TTL. None costs an API request."""

import math
import threading
import time
from functools import partial

from kubectl_safedebug.base.concurrency import Cancellation, Deadline, in_background
from kubectl_safedebug.base.errors import DeadlineExceeded
from kubectl_safedebug.base.text import format_duration, last_lines
from kubectl_safedebug.containers.keeper_link import EXITED, KeeperLink
from kubectl_safedebug.containers.live_container import (
    BEGUN,
    REFUSED_ALLOCATION,
    REFUSED_FILE,
    STARTS,
    LiveContainer,
    News,
)
from kubectl_safedebug.containers.resources import Resources
from kubectl_safedebug.launch.budget import refused_allocation, refused_file, released_tracer
from kubectl_safedebug.model.events import Caution, Fact, Notify
from kubectl_safedebug.plan.status.target_view import unset_root_warning, why_unreadable

_SIGNALLED = 128
_ANSWER_SECONDS = 30
WARNING_SECONDS = 600
COPY_SECONDS = 60
"""Kept for the final copy, since the TTL takes the files with it."""


class Monitor:
    def __init__(self, resources: Resources, notify: Notify, *, collects: bool) -> None:
        self._resources, self._notify, self._collects = resources, notify, collects
        self._stopped = Cancellation()
        self._told: set[tuple[str, str]] = set()

    def start(self) -> None:
        keepers = self._resources.keepers
        self._resources.listeners.append(self._hear)
        for container in keepers:
            self._check_target(container)
            self._hear(News(container, STARTS, [container.marks.command or ""]))
            if container.link and container.link.exited is not None:
                self._hear(News(container, EXITED))
        if math.isfinite(self._resources.expires):
            threading.Thread(target=self._mind_the_ttl, name="ttl", daemon=True).start()

    def stop(self) -> None:
        self._stopped.cancel()

    def _check_target(self, container: LiveContainer) -> None:
        target, host = container.marks.target, self._resources.host
        # On a virtual cluster a dropped target has been explained already.
        explained = host and host.virtual and container.view.keeper_pid == 1
        # In the target its files are at hand, whoever its main process has become.
        explained = explained or container.marks.in_target
        if (
            target
            and not explained
            and (trouble := why_unreadable(container.view, container.pod, container.name, target))
        ):
            self._notify(Caution(" ".join(trouble)))

    def _hear(self, news: News) -> None:
        container, what = news.container, news.what
        if what == STARTS:
            if (warning := unset_root_warning(container.view, container.name, news.command)) and self._is_new(news):
                self._notify(Caution(warning))
        elif what == REFUSED_ALLOCATION and self._is_new(news):
            self._notify(refused_allocation(container))
        elif what == REFUSED_FILE and self._is_new(news):
            self._notify(refused_file())
        elif what == EXITED and container.marks.role == "sidecar" and self._is_new(news):
            self._sidecar_ended(container)
        elif what == "over":
            self._end_other_commands(container)
        elif what == BEGUN:
            # A sidecar may have been stopped while there was no command to end.
            for other in self._resources.keepers:
                if other is not container and other.link and other.link.state.overruns[other.reported_overruns :]:
                    self._end_other_commands(other)
        elif what == "released" and container.link:
            self._notify(released_tracer(container, container.link.state.last_release))

    def _is_new(self, news: News) -> bool:
        """Each of these is told once for a container."""
        told = (key := (news.container.name, news.what)) in self._told
        self._told.add(key)
        return not told

    def _end_other_commands(self, stopped: LiveContainer) -> None:
        """Its own commands learn of it as they end."""
        others = [each for each in self._resources.keepers if each is not stopped and each.runs_commands]
        if others and not self._stopped.cancelled and (error := stopped.overrun(0)):
            for container in others:
                in_background(partial(container.end_commands, error, refuse_more=False))

    def _sidecar_ended(self, sidecar: LiveContainer) -> None:
        link = sidecar.link
        if link is None or self._stopped.cancelled or link.last_word in ("ttl", "stop") or link.state.overruns:
            return
        if link.over:
            self._notify(Caution(f"Sidecar {sidecar.marks.name} has ended, and its files are gone."))
        elif (link.exited or 0) > _SIGNALLED:
            in_background(partial(self._command_killed, sidecar, link))
        else:
            self._command_ended(sidecar, link)

    def _command_killed(self, sidecar: LiveContainer, link: KeeperLink) -> None:
        """A keeper that leaves, as at the end of its lease, ends its command first."""
        if link.ask("ping", "-", Deadline.after(_ANSWER_SECONDS, self._stopped)) is not None:
            self._command_ended(sidecar, link)
        elif link.last_word not in ("ttl", "stop"):
            self._notify(Caution(f"Sidecar {sidecar.marks.name} has ended, and its files are gone."))

    def _command_ended(self, sidecar: LiveContainer, link: KeeperLink) -> None:
        if link.exited:
            said = f" Its last output:\n{last_lines(link.output, 3)}" if link.output.strip() else ""
            self._notify(Caution(f"The command of sidecar {sidecar.marks.name} exited with {link.exited}.{said}"))
        else:
            self._notify(Fact(f"The command of sidecar {sidecar.marks.name} has finished."))

    def _mind_the_ttl(self) -> None:
        left = self._resources.expires - time.monotonic()
        margin = min(COPY_SECONDS, left / 3) if self._collects else 0
        warning = min(WARNING_SECONDS, (left - margin) / 2)
        if self._stopped.wait(left - margin - warning):
            return
        fate = "and the files are collected" if self._collects else "and its files go with it"
        self._notify(
            Caution(f"In {format_duration(warning)} this debug session reaches its TTL. It then ends, {fate}.")
        )
        if self._collects and not self._stopped.wait(warning):
            error = DeadlineExceeded(
                "The TTL was near, so the command was stopped in time to collect the files.",
                "Give a longer --ttl.",
                "ttl",
            )
            for container in self._resources.keepers:
                container.end_commands(error, refuse_more=True)
