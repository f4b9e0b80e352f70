"""What a FaultProxy can do to a request. To cut the connection, a fault raises ConnectionError."""

import asyncio
import json
import time

from tests.support.proxy import first_of, response

_REASONS = {409: "Conflict", 410: "Expired", 429: "TooManyRequests", 500: "InternalError", 504: "Timeout"}
CLOSE_FRAME = b"\x88\x02\x03\xe8"
_SPDY_GOAWAY = b"\x80\x03\x00\x07\x00\x00\x00\x08" + bytes(8)


def status_body(status, message="injected trouble", **fields):
    reason = _REASONS.get(status, "Failure")
    return {"kind": "Status", "status": "Failure", "code": status, "reason": reason, "message": message, **fields}


def answer(status, message="injected trouble", *, retry_after=None, after_effect=False, **fields):
    """A Kubernetes Status. With `after_effect` the real server has done the work first."""

    async def fault(exchange):
        if after_effect:
            await exchange.ask()
        headers = [f"Retry-After: {retry_after}"] if retry_after else []
        body = json.dumps(status_body(status, message, **fields)).encode()
        await exchange.send(response(status, body, "Content-Type: application/json", *headers))
        return True

    return fault


def page(status, text, *headers):
    """A proxy's own HTML."""

    async def fault(exchange):
        body = f"<html><body><h1>{text}</h1></body></html>".encode()
        await exchange.send(response(status, body, "Content-Type: text/html", *headers))
        return True

    return fault


async def drop(exchange):
    raise ConnectionError


async def lose_reply(exchange):
    await exchange.ask()
    raise ConnectionError


async def half_head(exchange):
    await exchange.send((await exchange.ask())[:40])


async def half_reply(exchange):
    """The head and half of the body. A watch or a stream has no half, so there it is half of the head."""
    if exchange.kind in ("watch", "exec", "attach"):
        return await half_head(exchange)
    whole = await exchange.whole_answer(await exchange.ask())
    await exchange.send(whole[: -len(whole.partition(b"\r\n\r\n")[2]) // 2])


async def never_answer(exchange):
    await exchange.reader.read()


async def trickle(exchange):
    """A byte at a time, for ever, which no socket timeout notices."""
    await exchange.send(b"HTTP/1.1 200 OK\r\nContent-Length: 1000000\r\n\r\n")
    while True:
        await exchange.send(b" ")
        await asyncio.sleep(0.05)


def overtaken():
    """For two writes: the first is cut, and takes effect only once its retry is on the way."""
    held = []

    async def fault(exchange):
        if not held:
            held.append(exchange)
            raise ConnectionError
        await held[0].ask()
        held[0].upstream[1].close()
        return await exchange.forward()

    return fault


def rewrite(change):
    """Like an admission webhook: `change` gets the request's JSON and returns what the server sees."""

    async def fault(exchange):
        exchange.body = json.dumps(change(json.loads(exchange.body))).encode()
        return await exchange.forward()

    return fault


def rewrite_answer(change):
    """`change` gets the bytes of the answer, or of whole lines of a watch, and returns what the client sees."""

    async def fault(exchange):
        rest = b""

        async def whole_lines(data):
            nonlocal rest
            lines, newline, rest = (rest + data).rpartition(b"\n")
            return change(lines + newline)

        exchange.drop_headers("accept-encoding")
        return await exchange.forward(whole_lines if exchange.kind == "watch" else None, edit=change)

    return fault


def cut_after(seconds):
    """For a watch or a stream."""

    async def fault(exchange):
        await first_of(exchange.forward(), asyncio.sleep(seconds))
        raise ConnectionError

    return fault


def events(*lines, then_silence=False):
    """A watch that gives just these lines. With none, it ends at once."""

    async def fault(exchange):
        await exchange.begin_events()
        for line in lines:
            await exchange.send_chunk(line if isinstance(line, bytes) else json.dumps(line).encode() + b"\n")
        if then_silence:
            return await never_answer(exchange)
        await exchange.send_chunk(b"")
        return True

    return fault


WATCH_FAULTS = {
    "cut every second": cut_after(1),
    "410 as an answer": answer(410),
    "410 as an event": events({"type": "ERROR", "object": status_body(410)}),
    "500": answer(500),
    "half a line": events(b'{"type": "MODIFIED", "object": {"metadata": {"na'),
    "an empty end": events(),
    "silence": events(then_silence=True),
}


def cut_after_bytes(count, *, upwards=False):
    async def fault(exchange):
        passed = 0

        async def counting(data):
            nonlocal passed
            if (passed := passed + len(data)) > count:
                raise ConnectionError
            return data

        return await exchange.forward(**{"up" if upwards else "down": counting})

    return fault


def cut_before(marker):
    async def watching(data):
        if marker in data:
            raise ConnectionError
        return data

    return lambda exchange: exchange.forward(down=watching)


def close_politely_after(marker):
    """A proper close frame in place of the rest of the stream, as a balancer sends when it restarts."""

    async def fault(exchange):
        websocket = exchange.header("upgrade") == "websocket"
        await exchange.send(await exchange.ask())
        reader, writer = exchange.upstream

        async def upwards():
            while data := await exchange.reader.read(1 << 16):
                writer.write(data)

        async def downwards():
            while True:
                head = await reader.readexactly(2 if websocket else 5)
                extra = await reader.readexactly({126: 2, 127: 8}.get(head[1], 0) if websocket else 3)
                payload = await reader.readexactly(int.from_bytes(extra) if extra else head[1])
                await exchange.send(head + extra + payload)
                if marker in payload:
                    return await exchange.send(CLOSE_FRAME if websocket else _SPDY_GOAWAY)

        await first_of(upwards(), downwards())

    return fault


def freeze_when(switch):
    """Once the threading.Event is set, the connection stays open and swallows everything."""

    async def swallow(data):
        return b"" if switch.is_set() else data

    return lambda exchange: exchange.forward(swallow, swallow)


def throttle(bytes_per_second):
    async def slowly(data):
        await asyncio.sleep(len(data) / bytes_per_second)
        return data

    return lambda exchange: exchange.forward(slowly, slowly)


def cut_when_idle(seconds):
    """What a load balancer does."""

    async def fault(exchange):
        last = time.monotonic()

        async def noting(data):
            nonlocal last
            last = time.monotonic()
            return data

        async def idle():
            while time.monotonic() - last < seconds:
                await asyncio.sleep(0.2)
            raise ConnectionError

        await first_of(exchange.forward(noting, noting), idle())

    return fault


async def strip_upgrade(exchange):
    """What an ingress does that was not told about websockets."""
    exchange.drop_headers("upgrade", "connection")
    return await exchange.forward()
