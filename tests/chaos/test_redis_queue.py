import asyncio

import pytest

from genbound_workers.queue import open_queue


@pytest.mark.parametrize("options", ["", "?socket_timeout=5"])
def test_a_cancel_is_never_lost_inside_a_redis_command(cluster, options):
    """A chore that outlived its cancel would keep its process from stopping."""

    async def survivors(queue):
        serving, found = asyncio.create_task(queue.serve()), []
        async with asyncio.timeout(30):
            while not await queue.census():
                await asyncio.wait([serving], timeout=0.02)
        for turns in list(range(12)) * 3:
            assert await queue.census()
            command = asyncio.create_task(queue.attend(["slot"]))
            for _ in range(turns):
                await asyncio.sleep(0)
            was_running = command.cancel()
            await asyncio.wait([command])
            found += [turns] * (was_running and not command.cancelled())
        serving.cancel()
        await asyncio.wait([serving])
        return found

    assert asyncio.run(survivors(open_queue(cluster.redis().url + options, "store"))) == []
