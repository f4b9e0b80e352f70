"""Made-up logs of a web service, with the IDs, times and addresses that keep real ones from compressing better."""

import json
import random
import time
import uuid
from collections.abc import Iterator

_ROUTES = ("/api/v1/orders/", "/api/v1/baskets/", "/api/v2/products/", "/api/v1/customers/", "/static/img/")
_AGENTS = (
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/126.0.0.0 Safari/537.36",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Mobile/15E148",
    "okhttp/4.12.0",
    "Go-http-client/2.0",
)
_STEPS = (
    ("debug", "cache", "looked up {} keys"),
    ("debug", "db.pool", "acquired a connection after {} us"),
    ("info", "db.query", "SELECT id, state, total FROM orders WHERE customer_id = $1 returned {} rows"),
    ("info", "pricing", "applied {} rules to the basket"),
    ("warn", "payments.client", "upstream answered 503, retrying in {} ms"),
)


def log_text(size: int) -> bytes:
    text = bytearray()
    for line in _lines(random.Random(0)):
        text += line.encode()
        if len(text) >= size:
            break
    return bytes(text[:size])


def _lines(chance: random.Random) -> Iterator[str]:
    now = 1.75e9

    def line(level: str, logger: str, message: str, **fields: object) -> str:
        nonlocal now
        now += chance.expovariate(400)
        moment = f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(now))}.{int(now % 1 * 1e6):06}Z"
        return json.dumps({"time": moment, "level": level, "logger": logger, "message": message, **fields}) + "\n"

    while True:
        request = str(uuid.UUID(int=chance.getrandbits(128), version=4))
        for level, logger, message in chance.sample(_STEPS, chance.randrange(4)):
            yield line(level, logger, message.format(chance.randrange(900)), request_id=request)
        yield line(
            "info",
            "http",
            "request completed",
            request_id=request,
            method=chance.choice(("GET", "GET", "GET", "POST", "PUT")),
            path=f"{chance.choice(_ROUTES)}{chance.randrange(10**6)}",
            status=chance.choices((200, 201, 304, 404, 500), (80, 8, 7, 4, 1))[0],
            duration_ms=round(chance.lognormvariate(3, 1), 2),
            bytes=chance.randrange(40_000),
            client=f"10.{chance.randrange(4)}.{chance.randrange(256)}.{chance.randrange(256)}",
            user_agent=chance.choice(_AGENTS),
        )
