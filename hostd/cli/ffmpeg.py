"""`hostd ffmpeg` and `hostd-ffmpeg`. Every argument is ffmpeg's, so hostd's own settings come from the environment."""

import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

from hostd._paths import StateDir, current_folder
from hostd.client.attached import prepare_to_wrap
from hostd.client.messages import EXIT_NOT_RUN, fail
from hostd.core.encodes import Encode, Mode
from hostd.errors import HostdError
from hostd.runner.folder import Launch
from hostd.runner.wrapper import original_environment
from hostd.video.arguments import Arguments, parse_arguments
from hostd.video.attempts.render import render
from hostd.video.attempts.ticket import Ticket, configured_ffmpeg
from hostd.video.endpoints import Endpoint, endpoint_of, endpoints, local_path
from hostd.video.programs import find_ffmpeg, marked_as_tried
from hostd.video.secrets import Redactor
from hostd.video.translate import to_cpu, uses_nvidia, with_cuda_scripts_inlined


def main() -> NoReturn:
    stand_in(sys.argv[1:])


def stand_in(words: list[str]) -> NoReturn:
    prepare_to_wrap()
    state = StateDir.find()
    ffmpeg, arguments = configured_ffmpeg(state), with_cuda_scripts_inlined(parse_arguments(words))
    try:
        if arguments.makes_nothing:
            _become(ffmpeg, words)
        if not _may_write_outputs(arguments):
            _become(ffmpeg, ["-n", *to_cpu(arguments).arguments.words()])  # which refuses, in its own way
        mode, words = _mode(), arguments.words()
        public = Redactor(words).public_words
        alone = Launch([ffmpeg, *public], encode=Encode(mode, is_on_gpu=mode != Mode.CPU and uses_nvidia(arguments)))
        ticket = Ticket.ask(state, {"arguments": public, "encoder": mode, "cwd": current_folder()}, alone)
    except HostdError as error:
        fail(str(error), EXIT_NOT_RUN)
    render(ticket, words, writes_job_file=os.environ.get("HOSTD_JOB_FILE", "0").lower() not in ("", "0", "no", "false"))


def _mode() -> Mode:
    typed = os.environ.get("HOSTD_ENCODER") or Mode.AUTO
    try:
        return Mode(typed.lower())
    except ValueError:
        raise HostdError(f"HOSTD_ENCODER is {typed!r}; set it to auto, cpu or nvenc") from None


def _become(ffmpeg: str, words: list[str]) -> NoReturn:
    program = find_ffmpeg(ffmpeg)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec would pass that on
        signal.signal(number, signal.SIG_DFL)
    os.execve(program, [program, *words], original_environment() | marked_as_tried(program))


def _may_write_outputs(arguments: Arguments) -> bool:
    """Make ffmpeg's own overwrite check, which it cannot make itself while it writes under another name."""
    if arguments.has("y") and not arguments.has("n"):
        return True
    can_ask = not arguments.has("n", "nostdin") and Endpoint.STANDARD_STREAM not in endpoints(arguments.inputs)
    files = (file for file in arguments.outputs if endpoint_of(file) is Endpoint.FILE)
    return all(can_ask and _agrees_to_overwrite(file.url) for file in files if os.access(local_path(file), os.F_OK))


def _agrees_to_overwrite(name: str) -> bool:
    print(f"File '{name}' already exists. Overwrite? [y/N] ", end="", file=sys.stderr, flush=True)
    with suppress(OSError), open(0, "rb", buffering=0, closefd=False) as keys:  # unbuffered: the rest is ffmpeg's
        return keys.readline().lower().startswith(b"y")
    return False
