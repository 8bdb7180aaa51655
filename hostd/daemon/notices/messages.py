"""Grouping notices into one message of bounded size."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from hostd.core.text import printable

_SHOWN_PER_SUBJECT = 5
_LONGEST_LINE = 500
_LONGEST_BODY_BYTES = 3500  # ntfy and Telegram take 4,096


class Subject(StrEnum):
    """The gravest comes first. Each has its own share of a message, so a flood of one hides no other."""

    FREEZE = "freeze"
    SERVICE = "service"
    GUARD = "guard"
    JOB = "job"
    DEADLINE = "deadline"
    SKIPPED = "skipped"
    RECOVERY = "recovery"


Tell = Callable[[Subject, str], None]

_HEADLINES = {
    Subject.FREEZE: ("the box froze or lost power", "the box froze or lost power {} times"),
    Subject.SERVICE: ("a service is in trouble", "services were in trouble {} times"),
    Subject.GUARD: ("the guard acted", "the guard acted {} times"),
    Subject.JOB: ("a job did not succeed", "{} jobs did not succeed"),
    Subject.DEADLINE: ("a job will miss its deadline", "{} jobs will miss their deadlines"),
    Subject.SKIPPED: ("a job was skipped", "{} jobs were skipped"),
    Subject.RECOVERY: ("a service is back", "services came back {} times"),
}


class Message(NamedTuple):
    title: str  # only hostd's own words and the box's name
    body: str


@dataclass(frozen=True)
class Notice:
    subject: Subject
    at: float
    text: str


@dataclass
class Digest:
    """The first few notices on each subject, and a count of all."""

    shown: list[Notice] = field(default_factory=list)
    counts: dict[Subject, int] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.counts)

    def add(self, notice: Notice) -> None:
        self.counts[notice.subject] = self.counts.get(notice.subject, 0) + 1
        if self.counts[notice.subject] <= _SHOWN_PER_SUBJECT:
            self.shown.append(notice)

    def followed_by(self, later: "Digest") -> "Digest":
        both = Digest()
        for notice in (*self.shown, *later.shown):
            both.add(notice)
        both.counts = dict(Counter(self.counts) + Counter(later.counts))
        return both

    def message(self, box_name: str, now: float) -> Message:
        counts = {subject: self.counts[subject] for subject in Subject if subject in self.counts}
        headlines = (_HEADLINES[subject][count > 1].format(count) for subject, count in counts.items())
        lines, room_bytes = [], _LONGEST_BODY_BYTES
        for line in (_line(each, now) for subject in counts for each in self.shown if each.subject is subject):
            room_bytes -= len(line.encode()) + 1
            if room_bytes >= 0:
                lines.append(line)
        if left_out := sum(counts.values()) - len(lines):
            lines.append(f"and {left_out} more; see 'hostd jobs' and 'hostd status'")
        return Message(f"hostd on {box_name}: {', '.join(headlines)}", "\n".join(lines))


def _line(notice: Notice, now: float) -> str:
    is_today = time.localtime(notice.at)[:3] == time.localtime(now)[:3]
    at = time.strftime("%H:%M" if is_today else "%a %d %b %H:%M", time.localtime(notice.at))
    text = printable(notice.text)
    return f"{at} {text[:_LONGEST_LINE]}{'...' * (len(text) > _LONGEST_LINE)}"
