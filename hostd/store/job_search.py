"""Which jobs to list, and the SQL that finds them. It reads only indexes, and never a record that is not listed."""

import json
from collections.abc import Collection
from dataclasses import dataclass, replace
from math import inf
from typing import Literal

from hostd.core.jobs import Outcome, State
from hostd.store.migrations import indexed

JobOrder = Literal["id", "end"]  # by end, unfinished jobs come first

_LARGEST_ID = 2**63 - 1
_NAME, _OUTCOME, _END = map(indexed, ("name", "outcome", "finished_at"))


@dataclass(frozen=True)
class JobSearch:
    state: State | None = None
    name: str | None = None
    outcomes: Collection[Outcome] = ()
    since: float | None = None  # leaves out those that had finished by then
    text: str | None = None  # any part of the name, in any case, or the whole id
    order: JobOrder = "id"

    def condition(self, limit: int, before: int | None) -> tuple[str, list[object]]:
        """Return what follows WHERE, and its values, for the jobs that come after `before` in the listing."""
        ids, values = self._by_id(before) if self.order == "id" else self._by_end(before)
        order = "id DESC" if self.order == "id" else f"{_END} DESC, id DESC"
        return f"id IN ({ids} ORDER BY {order} LIMIT ?) ORDER BY {order}", [*values, limit]

    def _by_id(self, before: int | None) -> tuple[str, list[object]]:
        filters = self._filters() or {"SELECT id FROM jobs WHERE 1": []}
        ids = " INTERSECT ".join(f"{each} AND id < ?" for each in filters)
        return ids, [value for own in filters.values() for value in (*own, before or _LARGEST_ID)]

    def _by_end(self, before: int | None) -> tuple[str, list[object]]:
        """The index of ends also says which jobs have finished, and when, so those filters only bound the walk."""
        only_finished = self.state is State.FINISHED
        others = replace(self, state=None if only_finished else self.state, since=None)._filters()
        tests = {f"+id IN ({each})": own for each, own in others.items()}
        if only_finished:
            tests[f"{_END} < ?"] = [inf]
        if self.since is not None:
            tests[f"{_END} >= ?"] = [self.since]
        if before:
            tests[f"({_END}, id) < (SELECT {_END}, id FROM jobs WHERE id = ?)"] = [before]
        ids = f"SELECT id FROM jobs INDEXED BY jobs_by_end WHERE {' AND '.join(tests) or 1}"
        return ids, [value for own in tests.values() for value in own]

    def _filters(self) -> dict[str, list[object]]:
        """Return a query for the ids that pass each filter, with its values."""
        filters: dict[str, list[object]] = {}
        if self.state:
            filters["jobs_by_state WHERE state = ?"] = [self.state]
        if self.name is not None:
            filters[f"jobs_by_name WHERE {_NAME} = ?"] = [self.name]
        if self.outcomes:
            outcomes = json.dumps(list(self.outcomes))
            filters[f"jobs_by_outcome WHERE {_OUTCOME} IN (SELECT value FROM json_each(?))"] = [outcomes]
        if self.since is not None:
            filters[f"jobs_by_end WHERE {_END} >= ?"] = [self.since]
        if self.text:
            filters[f"jobs_by_name WHERE ({_NAME} GLOB ? OR CAST(id AS TEXT) = ?)"] = [
                _pattern_for(self.text),
                self.text.removeprefix("#"),
            ]
        return {f"SELECT id FROM jobs INDEXED BY {each}": values for each, values in filters.items()}


def _pattern_for(text: str) -> str:
    """LIKE ignores the case of ASCII alone, so this is a GLOB that spells out both cases. A wildcard is only itself."""

    def alike(character: str) -> str:
        cases = {each for each in (character, character.lower(), character.upper()) if len(each) == 1}
        return f"[{''.join(cases)}]" if len(cases) > 1 or character in "*?[" else character

    return f"*{''.join(map(alike, text))}*"
