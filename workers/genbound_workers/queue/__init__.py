"""The queue, which may be lost at any time: it says only who does which step next."""

from genbound_workers.queue.base import LAST_STEP, Ended, Queue, Task

__all__ = ["LAST_STEP", "Ended", "Queue", "Task", "open_queue"]


def open_queue(redis_url: str, store_id: str) -> Queue:
    if not redis_url:
        from genbound_workers.queue.in_memory import MemoryQueue

        return MemoryQueue()
    from genbound_workers.queue.in_redis import RedisQueue

    return RedisQueue(redis_url, store_id)
