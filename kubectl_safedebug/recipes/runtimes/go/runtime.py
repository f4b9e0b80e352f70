"""Go's answers. Only ports that the process itself holds are tried, since a mesh's agent may serve a pprof too."""

import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import h11

from kubectl_safedebug.base.text import MI, size
from kubectl_safedebug.kube.errors import excerpt
from kubectl_safedebug.recipes.application import LARGEST_REPLY, PATIENCE, Application, Command, Silent, WayShut, Write
from kubectl_safedebug.recipes.formats.stacks import Dump
from kubectl_safedebug.recipes.runtimes.go import pprof
from kubectl_safedebug.recipes.runtimes.runtime import Runtime, Samples

_USUAL_PORT, _MOST_PORTS = 6060, 8
_ANSWER_SECONDS = 2, 20
"""A port of another protocol may never answer. On a pod that is starved of CPU, pprof too is slow."""
_SERVE_PPROF = "Serve net/http/pprof on a loopback port. If it is there already, give --param port=PORT."
_SAMPLE_SECONDS = 0.01
_BYTES_A_GOROUTINE = 512
"""What the application allocates to list one."""
_BYTES_A_PROFILE = 4 * MI


class Go(Runtime):
    title = "Go"
    is_mine = "program_holds rw-p 1024 'Go buildinf:'"
    without_findings = "No wait for a mutex shows. One for a channel that lasts may be a deadlock too."

    def threads(self, app: Application, write: Write) -> None:
        server = _Server(app)
        app.require_memory(server.goroutines * _BYTES_A_GOROUTINE + MI, f"Listing {server.goroutines} goroutines")
        server.get("goroutine?debug=1", write)

    def read_threads(self, lines: Iterable[str]) -> Dump:
        return pprof.read_goroutines(lines)

    def profile(self, app: Application) -> Samples:
        server, seconds = _Server(app), app.seconds
        app.require_memory(_BYTES_A_PROFILE, "A profile")
        while True:
            try:
                with app.saving("profile.pb.gz", "pprof") as file:
                    server.get(f"profile?seconds={seconds}", file.write, seconds)
                break
            except WayShut as refusal:
                if "WriteTimeout" not in refusal.why or not (seconds := seconds // 2):
                    raise
        remark = f"The server's write timeout allowed only {seconds}s." * (seconds < app.seconds)
        stacks = pprof.stacks(file.path, "samples")
        return Samples(stacks, stacks.total() * _SAMPLE_SECONDS / (pprof.seconds(file.path) or seconds), remark)

    def memory(self, app: Application, watch: Callable[[], object]) -> list[str]:
        server = _Server(app)
        app.require_memory(_BYTES_A_PROFILE, "A profile")
        with tempfile.TemporaryDirectory() as folder, (earlier := Path(folder, "heap")).open("wb", 0) as first:
            server.get("heap", first.write)
            before = pprof.allocators(earlier)
        watch()
        with app.saving("heap.pb.gz", "pprof-heap") as file:
            server.get("heap", file.write)
        grown = [
            f"{name} by {size(more)}"
            for name, more in (pprof.allocators(file.path) - before).most_common(2)
            if more > 2 * MI
        ]
        return [*file.summary.splitlines(), *(f"Meanwhile grew: {each}." for each in grown)]

    def heap(self, app: Application) -> None:
        server = _Server(app)
        app.require_memory(_BYTES_A_PROFILE, "A profile")
        with app.saving("heap.pb.gz", "pprof-heap", quiet=False) as file:
            server.get("heap", file.write)

    def is_own(self, frame: str) -> bool:
        return pprof.is_own(frame)


class _Server:
    def __init__(self, app: Application) -> None:
        self._app = app
        own = [each for each in app.process.listens if app.port in (None, each[1])]
        if not own:
            raise WayShut("It listens on no port" + (f" {app.port}." if app.port else "."), _SERVE_PPROF)
        # pprof is most often on its usual port, so that is tried first.
        left = sorted(own, key=lambda each: (each[1] != _USUAL_PORT, -each[1]))[:_MOST_PORTS]
        tried = _ports(left)
        for seconds in _ANSWER_SECONDS:
            asked, left = left, []
            for self._address in asked:
                index = bytearray()
                try:
                    self.get("", index.extend, seconds - PATIENCE, MI)
                except Silent:
                    left.append(self._address)
                except WayShut as refusal:
                    if refusal.fix:
                        raise
                if found := pprof.GOROUTINES_IN_INDEX.search(index):
                    self.goroutines = int(found[1])
                    return
        if left:
            raise WayShut(f"Its ports ({_ports(left)}) gave no answer within {seconds}s.", _SERVE_PPROF)
        raise WayShut(f"It serves no /debug/pprof/ on its ports ({tried}).", _SERVE_PPROF)

    def get(self, page: str, write: Write, seconds: float = 0, largest: int = 8 * LARGEST_REPLY) -> None:
        """The request's side stays open. Once that is shut, as on Ctrl-C, Go sends the profile that it has so far."""
        host, port = self._address
        line = f'target_connect "$HOST" "$PORT" {PATIENCE if seconds > 0 else ""}'
        shut = Command.close_stdin if seconds > 0 else id
        with self._app.talking(line, seconds, largest, on_ctrl_c=shut, HOST=host, PORT=port) as tunnel:
            http, status, refusal = h11.Connection(h11.CLIENT), 0, b""
            request = h11.Request(method="GET", target=f"/debug/pprof/{page}", headers=[("Host", f"localhost:{port}")])
            tunnel.send(http.send(request) + http.send(h11.EndOfMessage()))
            try:
                while not isinstance(event := http.next_event(), h11.EndOfMessage):
                    if event is h11.NEED_DATA:
                        http.receive_data(tunnel.receive())
                    elif isinstance(event, h11.Response):
                        status = event.status_code
                    elif isinstance(event, h11.Data) and status == 200:
                        write(bytes(event.data))
                    elif isinstance(event, h11.Data):
                        refusal = (refusal + event.data)[:4096]
            except h11.RemoteProtocolError:
                raise WayShut(f"The reply from port {port} was cut short, or was not HTTP.") from None
            tunnel.hang_up()
        if status != 200:
            raise WayShut(f"Its pprof answered {status}: {excerpt(refusal).rstrip('.')}.")


def _ports(addresses: Iterable[tuple[str, int]]) -> str:
    return ", ".join(str(port) for _, port in addresses)
