"""The lab's images, written in the `docker save` format from programs on this machine."""

import hashlib
import io
import json
import re
import shutil
import tarfile
from collections.abc import Iterator
from pathlib import Path

from lab.settings import Lab

IMAGES = {name: f"lab.test/{name}:1" for name in ("busybox", "app", "named-user", "distroless", "gnu")}
PAUSE = "lab.test/pause:1"

_HTTPD = ["httpd", "-f", "-p", "8080", "-h", "/www"]
_GNU_PACKAGES = ("dash", "coreutils", "tar", "grep", "findutils", "sed", "gzip")

Entry = tuple[str, bytes, dict[str, object]]


def variable(image: str) -> str:
    """The environment variable that names another image for the tests."""
    return f"SAFEDEBUG_TEST_{image.upper().replace('-', '_')}_IMAGE"


def write_images(lab: Lab, folder: Path) -> None:
    busybox = (lab.tools / "busybox").read_bytes()
    applets = sorted(set(lab.run(lab.tools / "busybox", "--list", cwd=folder).split()) - {"busybox"})
    tools: list[Entry] = [("bin/busybox", busybox, {}), *(_link(f"bin/{applet}", "busybox") for applet in applets)]
    idle = ["sh", "-c", "trap exit TERM; while :; do sleep 86400 & wait; done"]
    architecture = lab.run("dpkg", "--print-architecture", cwd=folder).strip()
    recipes: dict[str, tuple[list[Entry], dict[str, object]]] = {
        "pause": (tools, {"Entrypoint": idle}),
        "busybox": (tools, {"Cmd": ["sh"]}),
        "app": (tools, {"Cmd": _HTTPD}),
        "named-user": (tools, {"Cmd": _HTTPD, "User": "app"}),
        "distroless": ([("app/httpd", busybox, {})], {"Entrypoint": ["/app/httpd", *_HTTPD[1:]], "User": "10001"}),
        "gnu": (list(_gnu_programs(lab, folder)), {"Cmd": ["sh"]}),
    }
    for name, (entries, config) in recipes.items():
        layer = _archive([*_common_files(name), *entries])
        image = {
            "architecture": architecture,
            "os": "linux",
            "config": {"Env": ["PATH=/bin"], **config},
            "rootfs": {"type": "layers", "diff_ids": ["sha256:" + hashlib.sha256(layer).hexdigest()]},
        }
        tags = [IMAGES.get(name, PAUSE), *([_default_image()] if name == "busybox" else [])]
        manifest = [{"Config": "config.json", "RepoTags": tags, "Layers": ["layer.tar"]}]
        parts = {"layer.tar": layer, "config.json": _json(image), "manifest.json": _json(manifest)}
        (folder / f"{name}.tar").write_bytes(_archive([(path, data, {}) for path, data in parts.items()]))


def _default_image() -> str:
    """Read from the source, since the lab also runs where the product is not installed."""
    source = (Path(__file__).parents[1] / "kubectl_safedebug" / "base" / "options.py").read_text()
    return re.findall(r'^DEFAULT_IMAGE = "(.+)"', source, re.MULTILINE)[0]


def _common_files(name: str) -> list[Entry]:
    return [
        ("tmp", b"", {"type": tarfile.DIRTYPE, "mode": 0o1777}),
        ("etc/passwd", b"root:x:0:0::/:/bin/sh\napp:x:10001:10001::/tmp:/bin/sh\n", {"mode": 0o644}),
        ("www/index.html", f"{name}\n".encode(), {"mode": 0o644}),
    ]


def _gnu_programs(lab: Lab, folder: Path) -> Iterator[Entry]:
    """What a slim Debian image has: dash as `sh`, the GNU tools, and no `ps`."""
    listed = map(Path, lab.run("dpkg", "-L", *_GNU_PACKAGES, cwd=folder).splitlines())
    programs = {path.name: path for path in listed if path.parent.name == "bin" and path.is_file()}
    programs["sh"] = Path(shutil.which("dash") or "/bin/dash")
    for name, path in sorted(programs.items()):
        yield f"bin/{name}", path.read_bytes(), {}
    linked = lab.attempt("ldd", *programs.values(), cwd=folder).stdout
    for library in sorted(set(re.findall(r"(/\S+) \(0x", linked))):
        yield library.lstrip("/"), Path(library).read_bytes(), {}
    yield _link("usr/bin", "../bin")


def _link(path: str, target: str) -> Entry:
    return path, b"", {"type": tarfile.SYMTYPE, "linkname": target}


def _json(value: object) -> bytes:
    return json.dumps(value).encode()


def _archive(entries: list[Entry]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, data, fields in entries:
            entry = tarfile.TarInfo(path)
            entry.size, entry.mode = len(data), 0o755
            for field, value in fields.items():
                setattr(entry, field, value)
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()
