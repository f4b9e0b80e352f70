"""Runs in a pod, and leaks once it has been connected to."""

import socket
import time

server = socket.create_server(("0.0.0.0", 8080))
print("listening", flush=True)
server.accept()
leak = []
while True:
    leak.append(b"x" * (8 << 20))
    print("leaked", len(leak), flush=True)
    time.sleep(0.25)
