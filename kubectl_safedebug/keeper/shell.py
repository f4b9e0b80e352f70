"""The command lines of the interactive shell, and of the wait for a sidecar."""

from kubectl_safedebug.base.programs import load_program

# dash shows `\$` as $ to root too, and the image may have no `id`.
_PROMPT = """PS1="$1"' $PWD \\$ '; [ -O /proc ] && PS1="$1"' $PWD # '; export PS1"""
# bash's start-up files set a prompt of their own, and this is run after them.
_AFTER_BASHRC = (
    """export SAFEDEBUG_PS1="$PS1" PROMPT_COMMAND='PS1=$SAFEDEBUG_PS1; unset PROMPT_COMMAND SAFEDEBUG_PS1'"""
)


def ready_command(line: str) -> list[str]:
    return ["sh", "-c", load_program(__package__, "command/ready.sh"), "ready", line]


def shell_command(pod: str, *, in_target: bool = False) -> list[str]:
    """Its prompt names the pod. In the target it keeps no history, which would be a file of the application's."""
    if in_target:
        line = f"{_PROMPT} HISTFILE=; command -v bash >/dev/null && exec bash --norc; exec sh"
        return ["sh", "-c", line, "sh", f"{pod} (target)"]
    return ["sh", "-c", f"{_PROMPT}; command -v bash >/dev/null && {_AFTER_BASHRC} && exec bash; exec sh", "sh", pod]
