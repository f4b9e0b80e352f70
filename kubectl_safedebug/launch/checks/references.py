"""Whether the Secrets and ConfigMaps that our containers need are there, as far as the user may look."""

from collections.abc import Sequence
from functools import partial

from kubectl_safedebug.base.background import in_background
from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.errors import ApiError
from kubectl_safedebug.kube.paths import resource_path
from kubectl_safedebug.model.outcome import Finding
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.plan.policy.references import required_objects, unusable

_FIX = "Put that right, or leave out what brings it: --target-env, --target-mounts, --mount or --custom."


def check_references(client: Client, pod: Pod, specs: Sequence[Json], deadline: Deadline) -> list[Finding]:
    """Containers that refer to nothing cost no request."""
    references = required_objects(pod, specs)
    objects = dict.fromkeys((each.kind, each.name) for each in references)
    reads = {each: in_background(partial(_keys, client, pod.namespace, *each, deadline)) for each in objects}
    wrong = [text for spec in specs if (text := unusable(pod, spec))]
    unseen = {}
    for kind, name, key, used_by in references:
        try:
            keys = reads[kind, name].result()
        except ApiError as error:
            if error.status == 404 and error.details.get("name"):
                wrong.append(f"{used_by} needs {kind} {name}, which does not exist")
            else:
                unseen[f"{kind} {name}"] = True
            continue
        if key is not None and key not in keys:
            wrong.append(f"{used_by} needs the key {key}, which {kind} {name} does not have")
    if wrong:
        message = f"Our container would never start: {'; '.join(dict.fromkeys(wrong))}."
        return [Finding("references", "problem", message, _FIX, "container-config")]
    if unseen:
        return [Finding("references", "skipped", f"We could not look whether these are there: {', '.join(unseen)}.")]
    return [Finding("references", "ok", "The Secrets and ConfigMaps that we need are there.")] if references else []


def _keys(client: Client, namespace: str, kind: str, name: str, deadline: Deadline) -> set[str]:
    """The API gives no keys without their values, which go no further than this."""
    found = client.get(resource_path(f"{kind.lower()}s", namespace, name), deadline)
    return {*(found.get("data") or {}), *(found.get("binaryData") or {})}
