"""The finished jobs that the memory chart marks. SQLite thins them out, since a day may hold thousands."""

import json

from hostd.core.encodes import Cause
from hostd.core.jobs import Outcome
from hostd.replies import JobMark
from hostd.store.database import Store
from hostd.store.migrations import indexed

_FAILURES = json.dumps([Outcome.FAILED, Outcome.STOPPED, Outcome.LOST])

# An encode fell back if an attempt blames the GPU, as in `Attempt.blames_gpu`, and the last was not on NVENC.
# With max(), SQLite takes a group's other columns from the row that has the maximum.
_MARKS = f"""
WITH ended AS (
    SELECT id, {indexed("finished_at")} AS until,
        json_extract(record, '$.name', '$.outcome', '$.started_at', '$.attempts') AS fields
    FROM jobs INDEXED BY jobs_by_end WHERE {indexed("finished_at")} BETWEEN ? AND ? LIMIT -1
), marked AS (
    SELECT id, until, fields, json_extract(fields, '$[2]') AS since,
        json_extract(fields, '$[1]') IN (SELECT value FROM json_each('{_FAILURES}')) AS has_failed,
        coalesce(json_extract(fields, '$[3][#-1].encoder'), '') NOT LIKE '%nvenc%' AND EXISTS (
            SELECT 1 FROM json_each(fields, '$[3]') WHERE json_extract(value, '$.cause') IS NOT NULL
            AND (json_extract(value, '$.is_test') OR json_extract(value, '$.cause') != '{Cause.OTHER}')
        ) AS fell_back
    FROM ended
)
SELECT id, fields, coalesce(since, until) AS began, max(until), has_failed, fell_back, count(*)
FROM marked WHERE since IS NOT NULL OR has_failed
GROUP BY CAST(began / 60 AS INTEGER), has_failed, fell_back ORDER BY began
"""


def job_marks(store: Store, since: float, until: float) -> list[JobMark]:
    """Jobs that began in the same minute, and fared alike, share the mark of the one that ended last."""
    return [
        JobMark(
            job_id=str(job_id),
            name=json.loads(fields)[0],  # SQLite itself would garble a name that is not UTF-8
            since=began,
            until=ended,
            failed=bool(has_failed),
            fell_back=bool(fell_back),
            count=count,
        )
        for job_id, fields, began, ended, has_failed, fell_back, count in store.execute(_MARKS, since, until)
    ]
