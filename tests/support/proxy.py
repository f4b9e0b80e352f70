"""A TLS proxy in front of a real API server. `faults.py` has the ways in which it misbehaves."""

import asyncio
import base64
import ssl
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

from lab.keys import write_keys
from tests.support.cluster import unique

PREFIX = "/k8s/clusters/c-1"
_KINDS = {"selfsubjectaccessreviews": "review", "exec": "exec", "attach": "attach", "log": "log", "events": "events"}


class Backend:
    """A cluster's API server. With `lends_admin`, a request that brings no token is made as the cluster's admin."""

    def __init__(self, cluster, *, lends_admin):
        self._cluster, self._lends_admin = cluster, lends_admin
        self._admin, self._anonymous = cluster.tls(), cluster.tls(as_admin=False)

    async def send(self, method, target, headers, body):
        """The reader and the writer of a new connection, on which the request has been made."""
        headers = [(name, value) for name, value in headers if name != "content-length"]
        as_admin = self._lends_admin and "authorization" not in dict(headers)
        if as_admin and self._cluster.token:
            headers.append(("authorization", f"Bearer {self._cluster.token}"))
        if body:
            headers.append(("content-length", len(body)))
        server = urlsplit(self._cluster.server)
        reader, writer = await asyncio.open_connection(
            server.hostname, server.port or 443, ssl=self._admin if as_admin else self._anonymous, limit=1 << 20
        )
        # HTTP/1.0 spares us from decoding chunks.
        version = "1.1" if "upgrade" in dict(headers) else "1.0"
        lines = [f"{method} {target} HTTP/{version}", *(f"{name}: {value}" for name, value in headers)]
        writer.write("\r\n".join([*lines, "", ""]).encode("latin-1") + body)
        return reader, writer


class Exchange:
    """One request. A fault is an async function of it, which returns True if the connection may be used again."""

    def __init__(self, proxy, reader, writer, head):
        self.backend, self.reader, self.writer = proxy.backend, reader, writer
        first, *lines = head.decode("latin-1").strip().split("\r\n")
        self.method, target, self._version = first.split(" ")
        self.under_prefix = target.startswith(proxy.prefix + "/")
        self.target = target.removeprefix(proxy.prefix)
        self.path, self.query = urlsplit(self.target).path, dict(parse_qsl(urlsplit(self.target).query))
        self.headers = [(name.lower(), value.strip()) for name, _, value in (line.partition(":") for line in lines)]
        self.body = b""
        self.at = time.monotonic()
        self.status = None
        """The real server's, if it was asked."""
        self.faulted = False
        self.upstream = None

    @property
    def kind(self):
        """watch, exec, attach, probe (of those two), review, log, events, dry-run, write, list, read or other."""
        last = self.path.rpartition("/")[2]
        if "watch" in self.query:
            return "watch"
        if self.query.get("container", "").startswith("debug-probe-"):
            return "probe"
        if last in _KINDS:
            return _KINDS[last]
        if self.method != "GET":
            return "dry-run" if "dryRun" in self.query else "write"
        return "list" if last == "pods" else "read" if "/pods/" in self.path else "other"

    def header(self, name):
        return dict(self.headers).get(name)

    def drop_headers(self, *names):
        self.headers = [pair for pair in self.headers if pair[0] not in names]

    def __repr__(self):
        return f"<{self.kind} {self.status}{' faulted' if self.faulted else ''}>"

    async def ask(self):
        """Send the request to the real server. Returns the head of its answer; the rest is in `upstream`."""
        self.upstream = await self.backend.send(self.method, self.target, self.headers, self.body)
        head = await self.upstream[0].readuntil(b"\r\n\r\n")
        self.status = int(head.split()[1])
        return head

    async def whole_answer(self, head, edit=None):
        """The rest of an answer that ends, as the bytes to pass on."""
        lines = head.decode("latin-1").strip().split("\r\n")[1:]
        length = next((int(line[15:]) for line in lines if line.lower().startswith("content-length:")), None)
        body = await (self.upstream[0].read() if length is None else self.upstream[0].readexactly(length))
        kept = [line for line in lines if not line.lower().startswith(("content-length:", "connection:"))]
        return response(self.status, edit(body) if edit else body, *kept)

    async def send(self, data):
        self.writer.write(data)
        await self.writer.drain()

    async def send_chunk(self, data):
        """An empty one ends the answer. A client that speaks HTTP/1.0, as a second proxy does, knows no chunks."""
        await self.send(data if self._version == "HTTP/1.0" else b"%x\r\n%b\r\n" % (len(data), data))

    async def begin_events(self):
        framing = b"" if self._version == "HTTP/1.0" else b"Transfer-Encoding: chunked\r\n"
        await self.send(b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n%b\r\n" % framing)

    async def forward(self, down=None, up=None, edit=None):
        """Behave. `down` and `up` are async functions that see, and may change, each piece of a watch or stream.

        `edit` is a plain function that changes the body of any other answer.
        """
        head = await self.ask()
        if self.status == 101:
            await self.send(head)
            await first_of(_pump(self.reader, self._send_up, up), _pump(self.upstream[0], self.send, down))
        elif (self.kind == "watch" or "follow" in self.query) and self.status == 200:
            await self.begin_events()
            await first_of(self.reader.read(), _pump(self.upstream[0], self.send_chunk, down))
            if self.upstream[0].at_eof():
                await self.send_chunk(b"")
        else:
            await self.send(await self.whole_answer(head, edit))
            return True

    async def _send_up(self, data):
        self.upstream[1].write(data)
        await self.upstream[1].drain()


def response(status, body, *headers):
    lines = [f"HTTP/1.1 {status} Answer", *headers, f"Content-Length: {len(body)}", "", ""]
    return "\r\n".join(lines).encode("latin-1") + body


async def first_of(*jobs):
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        results = await asyncio.gather(*tasks, return_exceptions=True)
    for result in results:
        if isinstance(result, Exception):
            raise result


async def _pump(reader, send, change):
    while data := await reader.read(1 << 16):
        if data := await change(data) if change else data:
            await send(data)


@dataclass
class Rule:
    fault: object
    matches: object
    skip: int
    times: float
    hits: int = 0


class FaultProxy:
    """`keys` is a folder made by `new_keys`. `usually` deals with each request that no injected fault takes.

    By default it lies under a path prefix, as Rancher's does, and serves a client with no token as the admin.
    """

    def __init__(self, cluster, keys, *, prefix=PREFIX, lends_admin=True, usually=Exchange.forward):
        self.cluster, self.prefix, self._usually = cluster, prefix, usually
        self.backend = Backend(cluster, lends_admin=lends_admin)
        self.seen = []
        self._rules, self._tasks, self._down = [], set(), False
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(keys / "api.crt", keys / "api.key")
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=tls))
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.url = f"https://127.0.0.1:{self._server.sockets[0].getsockname()[1]}{prefix}"
        authority = base64.b64encode((keys / "ca.crt").read_bytes()).decode()
        self.fields = {"server": self.url, "certificate_authority_data": authority}
        """For RealCluster.write_kubeconfig."""
        self.kubeconfig = self.kubeconfig_for({})

    def kubeconfig_for(self, user):
        return self.cluster.write_kubeconfig(user=user, **self.fields)

    def inject(self, fault, on, *, skip=0, times=1):
        """`on` is some kinds of request ("exec attach") or a test of an Exchange. The rule counts its `hits`."""
        matches = on if callable(on) else lambda exchange: exchange.kind in on.split()
        self._rules.append(rule := Rule(fault, matches, skip, times))
        return rule

    def behave(self):
        self._rules = []

    def requests(self, *kinds):
        return [exchange for exchange in self.seen if exchange.kind in kinds]

    @property
    def open_connections(self):
        return len(self._tasks)

    def cut_everything(self):
        async def cut():
            tasks = list(self._tasks)
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(cut(), self._loop).result(30)

    @contextmanager
    def outage(self):
        self._down = True
        self.cut_everything()
        try:
            yield
        finally:
            self._down = False

    def close(self):
        self._loop.call_soon_threadsafe(self._server.close)
        with self.outage():
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            # A client opens connections ahead of need, so one may have arrived after the cut.
            while late := asyncio.all_tasks(self._loop):
                for task in late:
                    task.cancel()
                self._loop.run_until_complete(asyncio.wait(late))
            self._loop.close()

    async def _serve(self, reader, writer):
        self._tasks.add(task := asyncio.current_task())
        try:
            while not self._down and await self._serve_one(reader, writer):
                pass
            writer.close()
            await writer.wait_closed()
        except (OSError, EOFError, asyncio.CancelledError):
            pass
        finally:
            self._tasks.discard(task)
            _abort(writer)

    async def _serve_one(self, reader, writer):
        exchange = Exchange(self, reader, writer, await reader.readuntil(b"\r\n\r\n"))
        exchange.body = await reader.readexactly(int(exchange.header("content-length") or 0))
        self.seen.append(exchange)
        if not exchange.under_prefix:
            return await exchange.send(response(404, b"no such route"))
        try:
            return await self._fault_for(exchange)(exchange)
        finally:
            if exchange.upstream:
                _abort(exchange.upstream[1])

    def _fault_for(self, exchange):
        for rule in self._rules:
            if rule.hits < rule.times and rule.matches(exchange):
                if rule.skip:
                    rule.skip -= 1
                    continue
                rule.hits += 1
                exchange.faulted = True
                return rule.fault
        return self._usually


def new_keys(cluster, *names):
    """For a proxy whose certificate also holds these DNS names."""
    (folder := cluster.folder / unique("keys")).mkdir()
    write_keys(folder, ["IP:127.0.0.1", *(f"DNS:{name}" for name in names)])
    return folder


def _abort(writer):
    with suppress(AttributeError, RuntimeError):  # A TLS transport, or its loop, may have closed.
        writer.transport.abort()
