"""Serves HTTP on 8080, while a thread gives a profiler something to find."""

import http.server
import threading
import time


def price_basket():
    while True:
        sum(item * item for item in range(50_000))
        time.sleep(0.05)


threading.Thread(target=price_basket, daemon=True).start()
http.server.ThreadingHTTPServer(("0.0.0.0", 8080), http.server.SimpleHTTPRequestHandler).serve_forever()
