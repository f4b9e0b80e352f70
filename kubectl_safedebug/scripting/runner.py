"""A script's steps, one after another, until one fails that does not allow going on. Another recipe's still run."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import DeadlineExceeded, SafedebugError
from kubectl_safedebug.base.process import STDERR, STDOUT, Sink
from kubectl_safedebug.model.events import Notify, StepProgress
from kubectl_safedebug.model.needs import ANY_RUNTIME, TO_STDOUT
from kubectl_safedebug.model.outcome import StepResult
from kubectl_safedebug.recipes.place import Containers
from kubectl_safedebug.recipes.runtimes.processes import find_process
from kubectl_safedebug.scripting.step_output import StepOutput
from kubectl_safedebug.scripting.steps import Step, Verdict


def run_steps(
    containers: Containers,
    steps: Sequence[Step],
    deadline: Deadline,
    notify: Notify,
    *,
    output: Sink,
    on_result: Callable[[StepResult], None],
) -> None:
    """A failure of ours is raised, after that step's result."""
    secrets = [os.environ.get(variable, "") for step in steps for variable, _ in step.needs.secrets]
    stdout_is_taken = any(TO_STDOUT in step.needs.saves for step in steps)
    recipe, given_up = "", None
    for step, place in _that_apply(steps, containers, deadline):
        if step.recipe == given_up:
            continue
        if step.recipe != recipe:
            output(STDERR if stdout_is_taken else STDOUT, f"=== {(recipe := step.recipe)}\n".encode())
        notify(StepProgress(step.name))
        shown, exit_code, problem = StepOutput(output, secrets, stdout_is_taken=stdout_is_taken), None, "interrupted"
        explained, raised = False, ""
        try:
            with closing(shown):
                exit_code, problem = _perform(step, place, deadline, shown)
            problem = problem and f"{problem}."
            explained = bool(problem and exit_code and shown.findings)
            if explained:
                problem = f"{shown.findings[-1].check}: {shown.findings[-1].message}"
        except SafedebugError as error:
            problem = raised = error.message
            raise
        finally:
            where = problem and f"{step.origin}: {problem}"
            last_output = "" if explained else shown.last_lines()
            result = StepResult(step.name, not problem, exit_code, where, last_output, tuple(shown.findings))
            on_result(result)
            notify(StepProgress(step.name, result, raised))
        if problem and step.on_failure == "stop":
            if step.recipe == steps[-1].recipe:
                return
            given_up = step.recipe


def rehearse(containers: Containers, steps: Sequence[Step], deadline: Deadline) -> None:
    """For steps that will run much later. What an `if` will say by then is not known, so those are left out."""
    for step, place in _that_apply(
        [each for each in steps if not getattr(each, "condition", "")], containers, deadline
    ):
        step.prepare(place, deadline)


def _that_apply(steps: Sequence[Step], containers: Containers, deadline: Deadline) -> Iterator[tuple[Step, Containers]]:
    """The process is chosen once, at the first step that names a runtime. A parameter called `pid` overrules that."""
    runtimes, found = {step.needs.runtime for step in steps} - {""}, None
    served = False
    for step in steps:
        deadline.raise_if_cancelled()
        place = containers.with_identity(step.identity) if step.identity else containers
        if served := served and step.needs.fallback:
            continue
        if runtime := step.needs.runtime:
            found = found or find_process(containers, runtimes, step.shell.variables.get("PARAM_PID", ""), deadline)
            choice, place, shell = found
            if runtime not in (choice.process.runtime, ANY_RUNTIME):
                continue
            step = replace(step, shell=step.shell.plus(**shell.variables), choice=choice)
        if served := step.applies(place, deadline):
            yield step, place


def _perform(step: Step, containers: Containers, deadline: Deadline, output: StepOutput) -> Verdict:
    verdict = Verdict(problem="not begun") if deadline.expired else step.perform(containers, deadline, output)
    if verdict.problem and verdict.exit_code is None and deadline.expired:
        raise DeadlineExceeded(
            f"The script ran out of time in step {step.name!r}.",
            "Raise --command-timeout, which covers the whole script.",
        )
    return verdict
