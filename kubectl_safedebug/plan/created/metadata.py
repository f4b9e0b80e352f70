"""A copy loses labels and annotations. Its application must still read them, and injectors must still obey them."""

import json
import re
from collections.abc import Iterator

from kubectl_safedebug.model.pod import Json, Pod

_KEPT = "kubectl-safedebug/original-"
_FIELD = re.compile(r"metadata\.(labels|annotations)(?:\['(.*)'\])?")
_SAYS_NO = ("false", "disabled")


def opt_outs(values: dict[str, str]) -> dict[str, str]:
    """Such as `sidecar.istio.io/inject: "false"` and `linkerd.io/inject: disabled`."""
    return {key: value for key, value in values.items() if key.endswith("inject") and value.lower() in _SAYS_NO}


def keep_downward_api(original: Pod, manifest: Json) -> None:
    """Points what the copy would read otherwise at an annotation of ours, which no selector can match."""
    metadata, names = manifest["metadata"], dict[str, str]()
    for reference in _field_references(Pod(manifest)):
        if not (found := _FIELD.fullmatch(path := reference.get("fieldPath", ""))):
            continue
        theirs, ours, key = original.metadata.get(found[1]) or {}, metadata.get(found[1]) or {}, found[2]
        if key is None:
            lines = (f"{name}={json.dumps(theirs[name], ensure_ascii=False)}" for name in sorted(theirs))
            value = "\n".join(lines)
        elif (value := theirs.get(key, "")) == ours.get(key, "") and not key.startswith(_KEPT):
            continue
        name = names.setdefault(path, f"{_KEPT}{len(names) + 1}")
        metadata.setdefault("annotations", {})[name] = value
        reference["fieldPath"] = f"metadata.annotations['{name}']"


def _field_references(pod: Pod) -> Iterator[Json]:
    holders = [
        entry.get("valueFrom") for each in pod.init_containers + pod.containers for entry in each.get("env") or []
    ]
    for volume in pod.spec.get("volumes") or []:
        for source in (volume, *((volume.get("projected") or {}).get("sources") or [])):
            holders += (source.get("downwardAPI") or {}).get("items") or []
    return (holder["fieldRef"] for holder in holders if holder and holder.get("fieldRef"))
