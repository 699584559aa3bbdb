import asyncio

import pytest

from curfew.controller.queue import WorkQueue
from curfew.controller.steps import Priority
from tests.support.waiting import until


@pytest.fixture
async def work():
    """A queue, the keys that it has begun, and the event that lets them end."""
    begun, release = [], asyncio.Event()

    async def work_on(key):
        begun.append(key)
        await release.wait()

    queue = WorkQueue(work_on)
    task = asyncio.create_task(queue.run())
    yield queue, begun, release
    task.cancel()


async def test_a_stop_passes_starts_that_hang(work):
    queue, begun, _ = work
    for number in range(200):
        queue.put(f"start-{number}", Priority.START)
    await until(lambda: begun)
    queue.put("start-199", Priority.STOP)
    await until(lambda: "start-199" in begun)
    assert len(queue) > 150


async def test_a_run_is_worked_on_by_one_task_at_a_time_and_changes_meanwhile_count_once(work):
    queue, begun, release = work
    queue.put("run", Priority.START)
    await until(lambda: begun)
    for priority in Priority.ROUTINE, Priority.STOP, Priority.STOP:
        queue.put("run", priority)
    queue.put("other", Priority.START)
    await until(lambda: "other" in begun)
    assert begun == ["run", "other"]
    release.set()
    await until(lambda: len(begun) == 3)
    assert begun[2] == "run" and len(queue) == 0
