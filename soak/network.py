"""One run's way to the API server: the tests' proxy, at a distance, and able to stall or to forget connections."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.support.cluster import RealCluster
from tests.support.proxy import Exchange, FaultProxy

_SMALL = 1024
"""Larger pieces are part of a flow, which distance does not slow piece by piece."""


class Network(FaultProxy):
    def __init__(self, cluster: RealCluster, keys: Path, round_trip: float) -> None:
        self._one_way = round_trip / 2
        self._stalls: list[None] = []
        self._forgotten: set[object] = set()
        super().__init__(cluster, keys, usually=self._carry)

    @contextmanager
    def stall(self) -> Iterator[None]:
        """Nothing moves, and nothing is lost."""
        self._stalls.append(None)
        try:
            yield
        finally:
            self._stalls.pop()

    def forget(self) -> None:
        """As a balancer does: today's connections stay open and carry nothing more, while new ones work."""
        self._forgotten |= self._tasks.copy()

    def after_requests(self, count: int) -> threading.Event:
        """It is set when a further request has followed so many."""
        passed = threading.Event()

        def note(_: Exchange) -> bool:
            if len(self.seen) > count:
                passed.set()
            return False

        self.inject(None, note)
        return passed

    async def _carry(self, exchange: Exchange) -> bool | None:
        connection = asyncio.current_task()

        async def travel(data: bytes) -> bytes:
            await asyncio.sleep(self._one_way if len(data) < _SMALL else 0)
            while self._stalls:
                await asyncio.sleep(0.1)
            return b"" if connection in self._forgotten else data

        await asyncio.sleep(self._one_way)
        if await travel(b"request"):
            return await exchange.forward(travel, travel)
        await exchange.reader.read()
        return False
