"""`hostd tune`."""

import signal
from statistics import median, quantiles
from typing import TYPE_CHECKING, Any

import click

from hostd.cli import completion, options
from hostd.cli.output import format_rate, format_window, print_json
from hostd.client import Client
from hostd.client.messages import say
from hostd.core.text import printable
from hostd.core.units import format_size
from hostd.errors import HostdError

if TYPE_CHECKING:
    from hostd.cli.tune_trials import Trials

_USUAL_ROUNDS = 3
_LONG_LOAD_S = 10.0  # such a load is steady enough, and dear enough, to be timed once


def sizes(text: str) -> list[int]:
    return [0 if part.strip().lower() == "off" else options.size(part) for part in text.split(",")]


def url(text: str) -> str:
    return text if text.startswith(("http://", "https://")) else f"http://{text}"


@click.command()
@click.argument("model", shell_complete=completion.files)
@click.argument("command", nargs=-1, shell_complete=completion.files)
@click.option("--url", type=url, help="COMMAND is a server that listens here. Time it to its first token.")
@click.option("--windows", type=sizes, help="The windows to try beside off. Default: 64MiB,256MiB,1GiB,4GiB.")
@click.option("--rounds", type=click.IntRange(1, 100), help="Times to try each. Default: 3, or 1 if a load takes 10s.")
@click.option("--memory", type=options.size, help="What COMMAND claims. Default: the model's estimate.")
@click.option("--gpu", is_flag=True, help="COMMAND takes a gpu slot.")
@options.as_json
def tune(
    model: str,
    command: tuple[str, ...],
    url: str | None,
    windows: list[int] | None,
    rounds: int | None,
    as_json: bool,
    **claim: Any,
) -> None:
    """Find the best readahead for the storage that MODEL is on. Save it for that mount.

    It loads the model cold, warm and twice at once with each window. Give your own loader after '--', or else a
    built-in one maps and copies the first 8 GiB or so.
    """
    from hostd.cli.tune_trials import Trials, Tuner, smallest_near_the_best

    if url and not command:
        raise click.UsageError("--url needs the server's command too, after '--', since each trial starts it anew")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # so that the running trial is cancelled
    client = Client()
    try:
        tuner = Tuner(client, model, command, url, claim)
        trials = [Trials(window_bytes) for window_bytes in sorted({0, *(windows or tuner.usual_windows())})]
        for number in range(rounds or _USUAL_ROUNDS):
            if number and rounds is None and trials[0].cold_s[0] > _LONG_LOAD_S:
                break
            for each in trials:  # in turn, so that a drift in the storage's speed falls on all alike
                say(f"round {number + 1}: trying {format_window(each.window_bytes)}")
                tuner.try_once(each)
    except OSError as error:
        raise HostdError(f"cannot read {error.filename or model}: {error.strerror}; check its mount and mode") from None
    chosen = smallest_near_the_best(trials)
    saved = client.save_tuning(model, chosen.window_bytes)
    rows = [_summary(each, tuner.size_bytes) for each in trials]
    if as_json:
        print_json({"size_bytes": tuner.size_bytes, "trials": rows, "saved": saved})
        return
    _print_rows(rows, "FIRST TOKEN, COLD" if url else "COLD")
    speed_up = median(trials[0].cold_s) / median(chosen.cold_s)
    finding = f"{format_size(chosen.window_bytes)} makes a cold load {speed_up:.1f} times as fast"
    outcome = f"Saved {format_window(chosen.window_bytes)} for {saved['format']} models on {printable(saved['mount'])}."
    print(f"\n{finding if chosen.window_bytes else 'Readahead gains nothing here'}. {outcome}")


def _summary(trials: "Trials", size_bytes: int) -> dict[str, Any]:
    delays_s = trials.reader_delays_s
    return {
        "window_bytes": trials.window_bytes,
        "cold_s": median(trials.cold_s),
        "bytes_per_s": size_bytes / median(trials.cold_s),
        "warm_s": median(trials.warm_s),
        "concurrent_s": median(trials.concurrent_s),
        "reader_delay_s": quantiles(delays_s, n=20, method="inclusive")[-1] if len(delays_s) > 1 else None,
    }


def _print_rows(rows: list[dict[str, Any]], cold_heading: str) -> None:
    from hostd.cli.drawing import print_table

    cells = [
        (
            format_window(row["window_bytes"]),
            f"{row['cold_s']:.2f}s",
            format_rate(row["bytes_per_s"]),
            f"{row['warm_s']:.2f}s",
            f"{row['concurrent_s']:.2f}s",
            "unknown" if row["reader_delay_s"] is None else f"{row['reader_delay_s'] * 1000:.1f} ms",
        )
        for row in rows
    ]
    print_table(("WINDOW", cold_heading, "SPEED", "WARM", "TWO AT ONCE", "READER'S DELAY"), cells)
