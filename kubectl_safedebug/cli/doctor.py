"""`doctor`: every check in one table, with a fix under each problem."""

from collections.abc import Iterator
from dataclasses import asdict

from kubectl_safedebug import api
from kubectl_safedebug.base.diagnosis import Diagnosis, Sides
from kubectl_safedebug.cli.invocation import Invocation


def run(call: Invocation) -> int:
    reference, options = call.reference(), call.options()
    diagnosis = api.doctor(call.cluster(), reference, options, call.hooks())
    works = diagnosis.would_work(force=options.force)
    if format := call.text("output"):
        call.screen.document(_document(diagnosis, works), format)
    else:
        call.screen.table(("CHECK", "RESULT", "DETAIL"), _rows(diagnosis))
        # A cell is one line, which a Role to paste is not.
        for finding in diagnosis.findings:
            if rest := finding.fix.partition("\n")[2]:
                call.screen.result(f"\n{rest}")
    return 0 if works else 1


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


def _verdict(container: Sides) -> str:
    if container.host in ("missing", "refused", "unknown"):
        return str(container.host)
    return "warning" if container.holds_port else "changed" if container.differences else "ok"


def _document(diagnosis: Diagnosis, works: bool) -> dict[str, object]:
    return {
        "schema": 1,
        "ok": works,
        "context": diagnosis.context,
        "namespace": diagnosis.namespace,
        "pod": diagnosis.pod,
        "kind": diagnosis.kind,
        "host_pod": diagnosis.host_pod,
        "checks": [asdict(finding) for finding in diagnosis.findings],
        "containers": [asdict(container) for container in diagnosis.containers],
    }
