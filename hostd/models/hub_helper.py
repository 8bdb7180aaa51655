"""Asking `hostd.models.hub` about a model, from the daemon."""

import asyncio
import json
import os
import sys
from collections.abc import Mapping
from contextlib import suppress

from pydantic import TypeAdapter

from hostd.errors import HostdError, InvalidRequestError
from hostd.models.model import ModelQuery, Weights
from hostd.models.stores import hub_id, hub_settings_in

_LONGEST_S = 120.0
_AT_ONCE = 2  # each takes some tens of megabytes


class HubHelper:
    def __init__(self) -> None:
        self._turns = asyncio.Semaphore(_AT_ONCE)

    async def find(self, query: ModelQuery, settings: Mapping[str, str]) -> Weights | None:
        """Return None if the name is not one for Hugging Face, or is that of something on this box."""
        if hub_id(query.model) is None:
            return None
        async with self._turns:
            answer = await _ask(query, {**os.environ, **query.stores, **hub_settings_in(settings)})
        if "error" in answer:
            raise InvalidRequestError(str(answer["error"]))
        return TypeAdapter(Weights).validate_python(answer["weights"]) if answer else None


async def _ask(query: ModelQuery, environment: Mapping[str, str]) -> dict[str, object]:
    pipe = asyncio.subprocess.PIPE
    helper = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", "hostd.models.hub", stdin=pipe, stdout=pipe, env=environment
    )
    try:
        output, _ = await asyncio.wait_for(helper.communicate(json.dumps(vars(query)).encode()), _LONGEST_S)
        return dict(json.loads(output))
    except TimeoutError:
        raise InvalidRequestError(f"Hugging Face is too slow to describe {query.model}; check the network") from None
    except ValueError:
        raise HostdError(f"hostd could not look {query.model} up on Hugging Face; see the daemon's log") from None
    finally:
        with suppress(ProcessLookupError):
            helper.kill()
        await helper.wait()
