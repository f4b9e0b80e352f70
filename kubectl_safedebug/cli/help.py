"""`--help` and `--help-all`: our examples, and the options as click lays them out."""

from itertools import groupby

import click

from kubectl_safedebug.cli.arguments import click_option
from kubectl_safedebug.model.request import GROUPS, flags_of

_INTRODUCTIONS = {
    "debug": """\
Debug a pod: check first, attach, and leave nothing running.

Usage:
  kubectl safedebug TARGET... [OPTIONS] [-- COMMAND [ARG...]]
  TARGET is a pod (web), a workload or Service (deploy/web), or node/NAME.

Examples:
  # Something is wrong, and you do not know what
  kubectl safedebug deploy/web --recipe snapshot
  # It hangs. If it burns CPU: --recipe profile
  kubectl safedebug web --recipe threads
  # It is OOM-killed now and then
  kubectl safedebug deploy/web --all --when 'memory>85%' --recipe memory
  # Requests fail, and you want the packets
  kubectl safedebug web --recipe capture --param filter='port 8080'
  # It keeps crashing: a shell in a copy of its container
  kubectl safedebug web --copy-to web-debug -c app
  # One replica behaves differently
  kubectl safedebug deploy/web --all --compare -- cat /proc/1/limits
  # It has no shell, and you need one
  kubectl safedebug web

Subcommands, each with its own --help:
  list, resume, stop   Find, join and end debug sessions
  doctor               Would it work here, and if not, why
  repair               Deliver what an old vcluster skipped
  completion           Set up the Tab key""",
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

_EXIT_CODES = (
    "The command's own; 1 a script step failed; 124 a deadline of ours ran out; 125 any other failure of ours; "
    "126, 127 the command could not be run, or was not found; 128+N we were ended by signal N, and cleaned up."
)
_TITLES = [group.title for group in GROUPS]


def help_page(subcommand: str, *, whole: bool) -> str:
    context = click.Context(click.Command(subcommand), max_content_width=120)
    page = context.make_formatter()
    page.write(f"{_INTRODUCTIONS[subcommand]}\n")
    options = sorted(flags_of(subcommand).values(), key=lambda option: _TITLES.index(option.group))
    shown = [option for option in options if whole or option.common]
    for title, group in groupby(shown, lambda option: option.group if whole else "Common options"):
        with page.section(title):
            page.write_dl([row for option in group if (row := click_option(option).get_help_record(context))])
    if whole and subcommand in ("debug", "resume"):
        with page.section("Exit codes"):
            page.write_text(_EXIT_CODES)
    return page.getvalue().rstrip()
