"""Where presets meet the kinds of job, and the queue."""

import asyncio
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from hostd import replies
from hostd._paths import StateDir
from hostd.config import Config
from hostd.config.parameters import ParameterConfig
from hostd.core.jobs import Job, PresetRun
from hostd.daemon.jobs.intake import Intake
from hostd.daemon.jobs.table import JobTable
from hostd.errors import InvalidRequestError, NotFoundError
from hostd.jobs.kinds import job_kinds
from hostd.jobs.presets.preset import Preset
from hostd.machine.threads import in_daemon_thread

if TYPE_CHECKING:
    from hostd.jobs.presets.scheduler import Scheduler

_FILES_TIMEOUT_S = 20.0


class Presets:
    def __init__(self, config: Config, state: StateDir, jobs: JobTable, intake: Intake) -> None:
        self._jobs = jobs
        self._intake = intake
        self._presets = {
            name: Preset(name, entry, job_kinds()[entry.kind].request_model) for name, entry in config.presets.items()
        }
        self._schedules, self._last_runs = config.schedules, state.schedules
        self._scheduler = self._new_scheduler()

    async def keep_schedules(self) -> None:
        if self._scheduler:
            try:
                await self._scheduler.run()
            except Exception:
                self._scheduler = self._new_scheduler()  # each can run only once
                raise

    async def run(self, name: str, params: Mapping[str, Any]) -> Job:
        preset = self._presets.get(name)
        if preset is None:
            raise NotFoundError(f"there is no preset {name!r}; 'hostd presets' lists those in the config")
        values = preset.values_from(params)
        try:
            request = await asyncio.wait_for(in_daemon_thread(lambda: preset.request(values)), _FILES_TIMEOUT_S)
        except TimeoutError:
            raise InvalidRequestError(f"the files of {name} do not answer; check the mount that they are on") from None
        return await self._intake.submit(request, preset=PresetRun(name, values))

    def is_unfinished(self, job_id: str) -> bool:
        return job_id in self._jobs.unfinished

    def view(self) -> replies.Presets:
        """Show how to run each preset, and nothing of its job, which may hold secrets."""
        presets = [
            replies.Preset(
                name=name,
                kind=preset.config.kind,
                description=preset.config.description,
                params=[_parameter_view(*each) for each in preset.config.params.items()],
            )
            for name, preset in self._presets.items()
        ]
        return replies.Presets(presets=presets, schedules=self._scheduler.views() if self._scheduler else [])

    def _new_scheduler(self) -> "Scheduler | None":
        if not self._schedules:
            return None
        from hostd.jobs.presets.scheduler import Scheduler  # most boxes have no need of APScheduler

        return Scheduler(self._schedules, self._last_runs, self)


def _parameter_view(name: str, parameter: ParameterConfig) -> replies.Parameter:
    return replies.Parameter(
        name=name,
        type=parameter.type,
        description=parameter.description,
        required=parameter.default is None,
        default=None if parameter.default is None else parameter.read(parameter.default),
        choices=list(parameter.choices) or None,
        minimum=parameter.minimum,
        maximum=parameter.maximum,
    )
