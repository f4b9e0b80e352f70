"""Streams over SPDY, which the user's kubectl speaks for us.

We make the request ourselves, and hand the upgraded connection to a `kubectl exec` on loopback:

    caller <- pipes -> kubectl <- loopback -> relay <- TLS -> API server

So kubectl sees no credential and no command, takes the same route as every other request, and ends when we do, since
its connection then closes. Left to itself it would report a cut as success, and wait for ever on a dead peer.
"""
