"""A TCP relay before the real API server, which cuts connections that carry much. TLS passes through untouched."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit


class Cutter(socketserver.ThreadingTCPServer):
    """`on_bulk(relay)` is asked whether to cut, whenever a connection has carried another `bulk` bytes."""

    daemon_threads = True

    def __init__(self, cluster, bulk, on_bulk):
        super().__init__(("127.0.0.1", 0), _Relay)
        real = urlsplit(cluster.server)
        self.real, self.bulk, self.on_bulk = (real.hostname, real.port or 443), bulk, on_bulk
        self.carried = self.cuts = 0
        address = f"https://127.0.0.1:{self.server_address[1]}"
        self.kubeconfig = cluster.write_kubeconfig(server=address, tls_server_name=real.hostname)


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        relay, carried = self.server, 0
        with suppress(OSError), socket.create_connection(relay.real) as real:
            other = {self.request: real, real: self.request}
            for each in other:
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                for ready in select.select(list(other), [], [])[0]:
                    if not (data := ready.recv(65536)):
                        return
                    other[ready].sendall(data)
                    relay.carried += len(data)
                    carried += len(data)
                    if carried >= relay.bulk:
                        carried = 0
                        if relay.on_bulk(relay):
                            relay.cuts += 1
                            return


@contextmanager
def cutting(cluster, bulk, on_bulk):
    with Cutter(cluster, bulk, on_bulk) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
