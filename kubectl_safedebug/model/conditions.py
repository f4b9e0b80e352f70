"""The conditions of --when, as people type them."""

import re
from typing import NamedTuple

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.text import MI, format_cpu, parse_duration, parse_quantity, size

FORMS = (
    "Write one of memory>85%, memory>900Mi, cpu>80%, cpu>300m, threads>500, files>80%, files>1000, unready or "
    "log~REGEX, in single quotes. All but log may end in ` for 30s`."
)
_NAMES = {"mem": "memory", "ram": "memory", "rss": "memory", "fd": "files", "fds": "files", "descriptors": "files"}
MEASURED = ("memory", "cpu", "threads", "files")
_LONGEST = 4096
_MOST_BARE_CPUS = 16
_FORM = re.compile(r"([a-z ]+?) *(?:>=? *([0-9.]+) *([a-z%]*))?(?: +for +([0-9.a-zµ ]+))?", re.IGNORECASE)


class Condition(NamedTuple):
    text: str
    figure: str
    """One of memory, cpu, threads, files, unready and log."""
    amount: float = 0
    """Bytes, CPUs or a count; or with `is_share`, a part of the limit from 0 to 1."""
    is_share: bool = False
    lasting: float = 0
    pattern: str = ""

    def shown(self, value: float) -> str:
        return {"memory": size, "cpu": format_cpu}.get(self.figure, "{:.0f}".format)(value)


def parse_condition(typed: str) -> Condition:
    if len(typed) > _LONGEST:
        raise UsageError(f"A condition of --when is longer than {_LONGEST} characters.", FORMS)
    if logged := re.fullmatch(r"\s*logs? *~(.*)", typed, re.IGNORECASE | re.DOTALL):
        if not (pattern := logged[1].strip()) or re.search(r" for [0-9.]+(ms|s|m|h)$", pattern):
            raise _mistake(typed, "it needs a pattern, and takes no ` for`. To match those words, write `[f]or`")
        return Condition(f"log~{pattern}", "log", pattern=pattern)
    if not (found := _FORM.fullmatch(" ".join(typed.split()))):
        raise _mistake(typed, "only > compares" if re.search("[<=]", typed) else "it is not a condition")
    name, number, unit, time = found.groups("")
    name = _NAMES.get(name.lower(), name.lower())
    try:
        lasting = parse_duration(time := time.replace(" ", "").lower()) if time else 0
        ending = f" for {time}" * bool(time)
        if name.replace(" ", "") in ("unready", "notready") and not number:
            return Condition(f"unready{ending}", "unready", lasting=lasting)
        if name not in MEASURED:
            raise ValueError(f"there is no figure called {name}")
        if not number:
            raise ValueError("it has no amount. With no quotes a shell takes `>85%` for a file, which it then makes")
        return Condition(f"{name}>{number}{unit}{ending}", name, _amount(name, number, unit), unit == "%", lasting)
    except ValueError as error:
        raise _mistake(typed, str(error)) from None


def _amount(name: str, number: str, unit: str) -> float:
    value = parse_quantity(number)
    if unit == "%" and name != "threads":
        if value >= 100:
            raise ValueError("nothing can pass 100% of its limit")
        return value / 100
    if name == "memory" and (scale := re.fullmatch(r"([kmgt]?)(i?)b?", unit.lower())):
        if (value := value * (1024 if scale[2] else 1000) ** "_kmgt".index(scale[1] or "_")) < MI:
            raise ValueError(f"that is {size(value)}. Give it a unit, or %")
        return float(value)
    if name == "cpu" and unit == "m":
        return value / 1000
    if unit or (name == "cpu" and value > _MOST_BARE_CPUS):
        raise ValueError(f"{name} takes no unit {unit}" if unit else f"that is {number} CPUs. Add % or m")
    return value


def _mistake(typed: str, why: str) -> UsageError:
    return UsageError(f"--when {typed[:80]!r} cannot be read: {why}.", FORMS)
