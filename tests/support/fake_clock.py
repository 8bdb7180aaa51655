"""An event loop whose time jumps to the next timer, so that an hour of waiting takes no time at all."""

import asyncio
import functools
import selectors

EPOCH = 20_000 * 86400  # a midnight in UTC


class Clock:
    """Reads the running loop's time."""

    def monotonic(self):
        return asyncio.get_running_loop().time()

    def time(self):
        return EPOCH + self.monotonic()


class _Jumping(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits, and no timer is set"
        self.now += timeout
        return super().select(0)


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._jumping = _Jumping()
        super().__init__(self._jumping)

    def time(self):
        return self._jumping.now


def on_fake_clock(test):
    """Run an async test on such a loop. It must wait for no thread, socket or process."""

    @functools.wraps(test)
    def run(*arguments, **fixtures):
        with asyncio.Runner(loop_factory=_Loop) as runner:
            runner.run(test(*arguments, **fixtures))

    return run


async def settle():
    """Let every task that can run do so."""
    await asyncio.sleep(1e-6)
