"""Whether an image can copy files at all, asked at the start rather than when the files are at stake."""

from collections.abc import Set

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import NotCollectable
from kubectl_safedebug.base.process import Executor
from kubectl_safedebug.transfer.remote import Retries, running, shell

FOR_COLLECTING = ("cat", "dd", "find", "readlink", "stat", "tar", "xargs")
FOR_PUSHING = ("mkdir", "mv", "rm", "tar", "xargs")


def check_tools(
    place: Executor, deadline: Deadline, *, collect: bool, push: bool, seen: Set[str] = frozenset()
) -> None:
    """Only those that the keeper has not just `seen` take an exec."""
    needed = sorted({*(FOR_COLLECTING if collect else ()), *(FOR_PUSHING if push else ())} - seen)
    if not needed:
        return

    def ask() -> list[str]:
        with running(place, shell("tools.sh", *needed), deadline) as output:
            answer = output.read(4096).decode(errors="replace").split()
            if output.finish() != 0:
                raise output.failure(f"Looking for tools in {place.name}")
        return [tool for tool in needed if tool in answer]

    if missing := Retries(f"Looking for tools in {place.name}", deadline).run(ask):
        raise NotCollectable(
            "missing-tool",
            f"The image of {place.name} lacks {', '.join(missing)}, which copying files needs.",
            "Use an image that has them, such as busybox.",
        )
