"""Raising errors inside a real daemon. It runs as the daemon's launcher, so the product needs no hooks."""

import asyncio
import gc
import json
import pkgutil
import signal
import sys
from pathlib import Path


class InjectedError(Exception):
    pass


class Saboteur:
    """The test's end. Make it before the daemon starts."""

    def __init__(self, box):
        self._box = box
        box.prefix = [*box.prefix, sys.executable, "-P", __file__]

    def __getattr__(self, verb):
        from tests.support.box import until

        def order(*arguments):
            answer = self._box.folder / "answer.json"
            answer.unlink(missing_ok=True)
            (self._box.folder / "order.json").write_text(json.dumps([verb, *arguments]))
            self._box.daemon.send_signal(signal.SIGUSR1)
            until(answer.exists)
            return json.loads(answer.read_text())

        return order


class _Orders:
    """The daemon's end."""

    def __init__(self):
        self._originals = []

    def tasks(self):
        """Name all but the one that runs the daemon, aiohttp's, and those that only await another task."""
        return sorted(self._waiting())

    def fail_task(self, name):
        """Make what it is awaiting raise."""
        task = self._waiting().get(name)
        if task:
            task._fut_waiter.set_exception(InjectedError(name))
        return bool(task)

    def fail_subscribers(self):
        """Put one that raises ahead of the others, on every topic."""
        from hostd.daemon.events import Topic

        topics = [each for each in gc.get_objects() if isinstance(each, Topic)]
        for topic in topics:
            topic.subscribe(lambda _: 1 / 0)
            topic._subscribers.insert(0, topic._subscribers.pop())
        return len(topics)

    def spoil(self, target, text=""):
        """Make a function raise, whenever `text` is in its arguments."""
        owner_name, _, name = target.rpartition(".")
        owner = pkgutil.resolve_name(owner_name)
        original = getattr(owner, name)

        def spoiled(*arguments, **options):
            if not text or text in repr(arguments[isinstance(owner, type) :]):
                raise InjectedError(target)
            return original(*arguments, **options)

        self._originals.append((owner, name, original))
        setattr(owner, name, spoiled)

    def mend(self):
        while self._originals:
            setattr(*self._originals.pop())

    def _waiting(self):
        return {
            task.get_name(): task
            for task in asyncio.all_tasks()
            if not task.get_name().startswith("Task-") or "Tasks." in task.get_coro().__qualname__
            if type(task._fut_waiter) is asyncio.Future and not task._fut_waiter.done()
        }

    def obey(self):
        verb, *arguments = json.loads(Path("order.json").read_text())
        Path("answer.draft").write_text(json.dumps(getattr(self, verb)(*arguments)))
        Path("answer.draft").replace("answer.json")


if __name__ == "__main__":
    from hostd.cli.main import main

    orders = _Orders()
    signal.signal(signal.SIGUSR1, lambda *_: asyncio.get_running_loop().call_soon_threadsafe(orders.obey))
    sys.argv = sys.argv[1:]
    main()
