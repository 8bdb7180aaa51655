"""The folders that models are in. Only child processes touch them, so a dead NAS cannot hang the check."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from hostd.doctor.children import ChildError, run
from hostd.doctor.evidence import PATIENCE_S, Evidence
from hostd.doctor.finding import Finding
from hostd.machine.mounts import mount_of
from hostd.machine.threads import start_daemon_thread
from hostd.models.reader.known import KnownFiles

# A network filesystem may answer all else from its cache, but `statvfs` goes to the server.
_LOOK = """
import os, sys
try:
    path = os.path.realpath(sys.argv[1])
    os.statvfs(path)
    print("full" if os.path.isfile(path) or next(os.scandir(path), None) else "empty", path, end="")
except OSError as error:
    sys.exit(error.strerror)
"""


def model_mounts(evidence: Evidence) -> Iterator[Finding]:
    storage, services = evidence.config.storage, evidence.config.services.values()
    named = [*storage.mounts, *storage.model_folders, *(each.model for each in services if each.model)]
    paths = [path for path in named if path.startswith("/")]
    # A model that was once loaded may be gone for good reason, so of those only the mount is looked at.
    loaded_from = {mount_of(folder).point for folder in _folders_loaded_from(evidence)}
    looks = [start_daemon_thread(partial(_look, path)) for path in dict.fromkeys([*paths, *sorted(loaded_from)])]
    yield from (look.result() for look in looks)
    if not looks:
        yield Finding("info", "the config names no model folder, and hostd has loaded no model")


def _folders_loaded_from(evidence: Evidence) -> set[str]:
    return {str(Path(file).parent) for file in KnownFiles(evidence.state.known_models).paths}


def _look(path: str) -> Finding:
    try:
        content, _, real_path = run([sys.executable, "-I", "-S", "-c", _LOOK, path], PATIENCE_S).partition(" ")
    except TimeoutError:
        remedy = "bring its server back, or detach the mount with 'sudo umount -l'"
        return Finding("problem", f"{path} does not answer, so loads from it will hang", remedy)
    except ChildError as error:
        remedy = "mount it again, give your user access to it, or correct the path in the config"
        return Finding("problem", f"{path} cannot be read: {error}", remedy)
    mount = mount_of(real_path)
    if content == "empty":
        return Finding("warning", f"{path} is empty", "mount what belongs there, or take it out of the config")
    if mount.medium == "memory":
        message = f"{path} is on {mount.filesystem}, so its models take memory that cannot be evicted"
        return Finding("warning", message, "move them to a disk")
    return Finding("ok", f"{path} answers ({mount.filesystem}, {mount.medium})")
