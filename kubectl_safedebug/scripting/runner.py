"""A script's steps, one after another, until the first that fails."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import DeadlineExceeded, SafedebugError
from kubectl_safedebug.base.process import Sink
from kubectl_safedebug.model.events import Notify, StepProgress
from kubectl_safedebug.model.outcome import StepResult
from kubectl_safedebug.scripting.step_output import StepOutput
from kubectl_safedebug.scripting.steps import Containers, Step, Verdict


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
    for step in steps:
        deadline.raise_if_cancelled()
        notify(StepProgress(step.name))
        shown, exit_code, problem = StepOutput(output, secrets), None, "interrupted"
        try:
            with closing(shown):
                exit_code, problem = _perform(step, containers, deadline, shown)
            problem = problem and f"{problem}."
        except SafedebugError as error:
            problem = error.message
            raise
        finally:
            where = problem and f"{step.origin}: {problem}"
            on_result(result := StepResult(step.name, not problem, exit_code, where, shown.last_lines()))
            notify(StepProgress(step.name, result))
        if problem:
            return


def _perform(step: Step, containers: Containers, deadline: Deadline, output: StepOutput) -> Verdict:
    verdict = Verdict(problem="not begun") if deadline.expired else step.perform(containers, deadline, output)
    if verdict.problem and verdict.exit_code is None and deadline.expired:
        raise DeadlineExceeded(
            f"The script ran out of time in step {step.name!r}.",
            "Raise --command-timeout, which covers the whole script.",
        )
    return verdict
