"""Runs in a pod, and has every fault that `snapshot` knows."""

import contextlib
import os
import resource
import socket

if os.fork() == 0:
    os._exit(0)

server = socket.create_server(("127.0.0.1", 9091), backlog=64)
kept = []
for _ in range(30):
    socket.create_connection(("127.0.0.1", 9091)).close()
    kept.append(server.accept()[0])

with contextlib.suppress(OSError), open("/small disk/filler", "wb", buffering=0) as filler:
    while True:
        filler.write(bytes(4096))

resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
kept += [os.dup(1) for _ in range(58)]
kept.append(b"x" * (335 << 20))
print("planted", flush=True)
while True:
    pass
