"""Time that passes at once, for tests of tools that keep to a service's rate."""

import anyio.lowlevel

from lilith.core import rate_limits


class Clock:
    """`Clock(monkeypatch)` forgets all earlier requests; `now` is the time waited since."""

    def __init__(self, monkeypatch):
        self.now = 0.0
        rate_limits.gates.clear()
        monkeypatch.setattr(rate_limits, "monotonic", lambda: self.now)
        monkeypatch.setattr(rate_limits, "sleep", self.sleep)

    async def sleep(self, seconds):
        due = self.now + seconds
        await anyio.lowlevel.checkpoint()
        self.now = max(self.now, due)
