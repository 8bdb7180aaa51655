"""Keeping restless readings out of the recorder. Pure."""

from dataclasses import dataclass

CATCH_UP_S = 600.0


@dataclass
class Steady:
    """Shows a reading at once when it moves by more than its noise, and otherwise every `catch_up_s`."""

    noise: float
    catch_up_s: float = CATCH_UP_S
    shown: float | None = None
    _shown_at: float = 0.0

    def show(self, reading: float | None, now: float) -> float | None:
        """Return the value to show. To reach zero or leave it is always news, as is losing the reading."""
        is_noise = reading and self.shown and abs(reading - self.shown) <= self.noise
        if not is_noise or now - self._shown_at >= self.catch_up_s:
            self.shown, self._shown_at = reading, now
        return self.shown
