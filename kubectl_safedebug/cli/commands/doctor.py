"""`doctor`: every check in one table, with a fix under each problem."""

from collections.abc import Iterator
from dataclasses import asdict

import kubectl_safedebug as safedebug
from kubectl_safedebug.cli.invocation import Invocation
from kubectl_safedebug.model.diagnosis import ContainerState, Diagnosis


def run(call: Invocation) -> int:
    settings = call.settings("debug")
    for name in ("selector", "all", "parallel", "dry_run"):
        settings.pop(name, None)
    diagnosis = safedebug.doctor(call.target(), **settings)
    if format := call.text("output"):
        call.screen.document(_document(diagnosis), format)
    else:
        call.screen.table(("CHECK", "RESULT", "DETAIL"), _rows(diagnosis))
        # A cell is one line, which a Role to paste is not.
        for finding in diagnosis.findings:
            if rest := finding.fix.partition("\n")[2]:
                call.screen.result(f"\n{rest}")
        health = diagnosis.health
        if health.log:
            call.screen.result("\n  ".join([f"\nThe last lines of {health.container}:", *health.log]))
        if health.command:
            call.screen.result(f"\n{health.purpose}:\n  {health.command}")
    return 0 if diagnosis.ok else 1


def _rows(diagnosis: Diagnosis) -> Iterator[tuple[str, str, str]]:
    for finding in diagnosis.findings:
        yield finding.check, finding.level, finding.message
        if finding.fix:
            first, more, _ = finding.fix.partition("\n")
            consent = " Or accept it with --force." if finding.level == "risk" else ""
            yield "", "fix", first + (" (below)" if more else "") + consent
    for each in diagnosis.containers:
        sides = each.virtual if each.host is None else f"virtual: {each.virtual}; host: {each.host}"
        yield "container", _verdict(each), f"{each.name}: {sides}"


def _verdict(container: ContainerState) -> str:
    if container.host in ("missing", "refused", "unknown"):
        return str(container.host)
    return "warning" if container.holds_port else "changed" if container.differences else "ok"


def _document(diagnosis: Diagnosis) -> dict[str, object]:
    return {
        "schema": 1,
        "ok": diagnosis.ok,
        "context": diagnosis.context,
        "namespace": diagnosis.namespace,
        "pod": diagnosis.pod,
        "kind": diagnosis.kind,
        "host_pod": diagnosis.host_pod,
        "checks": [{key: value for key, value in vars(each).items() if key != "error"} for each in diagnosis.findings],
        "containers": [asdict(container) for container in diagnosis.containers],
        "health": asdict(diagnosis.health),
    }
