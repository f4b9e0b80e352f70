"""`--help`, made from the table of options."""

from kubectl_safedebug.cli.output.styles import styled
from kubectl_safedebug.model.option import Option
from kubectl_safedebug.model.option_table import flags_of
from kubectl_safedebug.model.request import GROUPS

_INTRODUCTIONS = {
    "debug": """\
Debug a pod: check first, add containers in order, attach, and leave nothing running.

What people come for:
  # A shell beside the application, even a distroless one
  kubectl safedebug web
  # An answer: what is wrong, a thread dump, the packets. See --list-recipes
  kubectl safedebug deploy/web --recipe snapshot
  kubectl safedebug web --recipe capture --param filter='port 8080'
  # A command with its true exit code, on one pod or on every replica
  kubectl safedebug web -- wget -qO- localhost:8080
  kubectl safedebug deploy/web --all --compare -- cat /proc/1/limits
  # Files to take home, with the pod's logs and events for the ticket
  kubectl safedebug web --collect 'target:/tmp/*.hprof' --evidence -- true
  # A shell in a copy of a container that keeps crashing
  kubectl safedebug web --copy-to web-debug -c app

Usage:
  kubectl safedebug TARGET... [OPTIONS] [-- COMMAND [ARG...]]
  kubectl safedebug SUBCOMMAND --help

TARGET is a pod (web, pod/web), a workload or Service (deploy/web), node/NAME, or -l SELECTOR.

Subcommands:
  list, resume, stop    Find, join and end debug sessions
  doctor                Would it work here, and if not, why
  repair                Deliver what an old vcluster skipped
  completion            Set up the Tab key""",
    "list": """\
Show debug sessions, running and ended, and ephemeral containers that are not ours.

Usage:
  kubectl safedebug list [TARGET] [-A] [-o json]""",
    "resume": """\
Join a debug session that still runs. Leaving stops it, unless --keep is given or another client is in it.

Usage:
  kubectl safedebug resume TARGET [--session ID] [OPTIONS] [-- COMMAND [ARG...]]

Examples:
  # Fetch a file with no shell, then stop
  kubectl safedebug resume web --collect /tmp/dump --stdin=false""",
    "stop": """\
End our containers in a pod, or delete a pod that we created. Touches nothing else.

Usage:
  kubectl safedebug stop TARGET [--session ID | --all-sessions]""",
    "doctor": """\
Tell whether a debug session would work here, and if not, why. Changes nothing.

Usage:
  kubectl safedebug doctor TARGET [-o json] [OPTIONS]""",
    "repair": """\
Deliver the ephemeral containers that an old vcluster skipped.

Usage:
  kubectl safedebug repair TARGET [--yes]""",
    "completion": """\
Print the script through which kubectl completes this plugin's arguments.

Usage:
  kubectl safedebug completion > DIR_ON_PATH/kubectl_complete-safedebug
  chmod +x DIR_ON_PATH/kubectl_complete-safedebug""",
}

_EXIT_CODES = """\
Exit codes:
  the command's own; 1 a script step failed; 124 a deadline of ours ran out; 125 any other failure of ours;
  126, 127 the command could not be run, or was not found; 128+N we were ended by signal N, and cleaned up."""


def show_help(subcommand: str) -> None:
    sections = [_INTRODUCTIONS[subcommand]]
    for group in GROUPS:
        if lines := [_line(option) for option in flags_of(subcommand).values() if option.group == group.title]:
            sections.append("\n".join([f"{group.title}:", *lines]))
    if subcommand in ("debug", "resume"):
        sections.append(_EXIT_CODES)
    lines = "\n\n".join(sections).split("\n")
    print("\n".join(styled(line, "bold" if _is_heading(line) else None, 1) for line in lines))


def _line(option: Option) -> str:
    short = f"-{option.short}," if option.short else ""
    return f"  {short:3} {f'--{option.name} {option.metavar}':30} {option.help}"


def _is_heading(line: str) -> bool:
    return line.endswith(":") and not line.startswith(" ")
