"""A mutating admission webhook, run in a pod. A request's path holds the Python lines that answer it."""

import base64
import json
import os
import ssl
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEYS = "/dev/shm/keys"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["request"]
        names = {"request": request}
        exec(bytes.fromhex(self.path[1:].partition("?")[0]).decode(), names)
        patch = json.dumps(names.get("patch", [])).encode()
        response = {"allowed": True, "patchType": "JSONPatch", "patch": base64.b64encode(patch).decode()}
        if refusal := names.get("refusal"):
            response = {"allowed": False, "status": {"message": refusal}}
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
        body = json.dumps(review | {"response": response | {"uid": request["uid"]}}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    while not os.path.exists(KEYS):
        time.sleep(0.1)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(KEYS)
    server = ThreadingHTTPServer(("", 8443), Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    print("serving", flush=True)
    server.serve_forever()
