"""What a mesh's webhook does to a new pod. This text is sent to a WebhookServer."""


def patch_for(pod, sidecar):
    annotations, spec = pod["metadata"].get("annotations", {}), pod["spec"]
    if "mesh/status" in annotations:
        return []
    mount = {"name": "mesh", "mountPath": "/mesh"}
    first = {"name": "mesh-init", "image": sidecar["image"], "command": ["true"]}
    changed = {
        "/metadata/annotations": annotations | {"mesh/status": "injected"},
        "/spec/initContainers": [*spec.get("initContainers", []), first],
        "/spec/containers": [*spec["containers"], sidecar | {"volumeMounts": [mount]}],
        "/spec/containers/0/volumeMounts": [*spec["containers"][0].get("volumeMounts", []), mount],
        "/spec/volumes": [*spec.get("volumes", []), {"name": "mesh", "emptyDir": {}}],
    }
    return [{"op": "add", "path": path, "value": value} for path, value in changed.items()]
