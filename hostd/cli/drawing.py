"""Tables and the memory bar."""

import sys
import textwrap
import time
from collections.abc import Iterable, Sequence
from itertools import accumulate, groupby, pairwise

from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from rich.table import Table
from rich.text import Text

from hostd import replies
from hostd.cli.output import with_gpu
from hostd.cli.service_words import service_cells, service_details, swap_line
from hostd.client.messages import waits
from hostd.core.claims import HOST
from hostd.core.text import printable
from hostd.core.units import format_size

_BAR_CELLS = 76
_SWAPS_SHOWN = 5
_COLUMN_GAP, _NARROWEST_NOTE, _NOTE_INDENT = 2, 40, "    "
_PIPED_WIDTH = 400  # so that a row stays one line for grep
# Each part has its own glyph, so that the bar reads without colour.
_LOOKS = {
    "services": ("█", "magenta"),
    "jobs": ("▓", "blue"),
    "promises": ("▒", "cyan"),
    "others": ("░", "yellow"),
    "floor": ("─", "red"),
    "grantable": ("·", "green"),
}
_KINDS = {"unified": "unified memory", "discrete": "host memory", "host": "host memory (no GPU)"}

_console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else _PIPED_WIDTH)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A last column named NOTE goes under each row, if the terminal would leave it only a word or two a line."""
    cells = [list(map(printable, row)) for row in rows]
    notes = {}
    if headings[-1] == "NOTE" and _is_last_squeezed([headings, *cells]):
        headings, notes = headings[:-1], dict(enumerate(row.pop() for row in cells))
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        table.add_column(heading, overflow="fold", no_wrap=heading not in ("NAME", "NOTE", "SERVICE"))
    for number, row in enumerate(cells):
        table.add_row(*map(Text, row), style=Style(meta={"row": number}))  # since a row may take several lines
    for row_number, lines in groupby(_console.render_lines(table, pad=False), key=_row_of):
        for line in lines:
            text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
            text.rstrip()
            _console.print(text)
        if note := notes.get(row_number):
            wrapped = textwrap.fill(note, max(1, _console.width - len(_NOTE_INDENT)), break_on_hyphens=False)
            _console.print(textwrap.indent(wrapped, _NOTE_INDENT))


def _row_of(line: Sequence[Segment]) -> int:
    """The headings are row -1."""
    return next((each.style.meta["row"] for each in line if each.style and "row" in each.style.meta), -1)


def _is_last_squeezed(rows: Sequence[Sequence[str]]) -> bool:
    *others, last = (max(map(cell_len, column)) for column in zip(*rows, strict=True))
    return _console.width - sum(width + _COLUMN_GAP for width in others) < min(last, _NARROWEST_NOTE)


def print_status(status: replies.Status) -> None:
    names = {device["pool"]: f"{device['pool']}, {device['name']}" for device in status["devices"]}
    names[HOST] = _KINDS.get(status["memory"]["kind"], "host memory (GPU unknown)")
    for pool in status["pools"]:
        _print_pool(names[pool["name"]], pool)
    if status["services"]:
        _print_services(status["services"])
    _print_gpu_holders(status.get("other_gpu_holders", []))  # a 0.2.0 daemon sends neither these, swaps nor a gateway
    if swaps := status.get("swaps"):
        _console.print("latest swaps", style="bold")
        _print_paragraph([swap_line(swap) for swap in swaps[-_SWAPS_SHOWN:]])
    if status["leases"]:
        print_table(("LEASE", "NAME", "GRANTED", "USES"), map(_lease_row, status["leases"]))
        _console.print()
    if gateway := status.get("gateway"):
        _console.print(printable(f"gateway: {gateway}"))
    slots = ", ".join(f"{slot['name']} {slot['taken']}/{slot['total']}" for slot in status["slots"])
    _console.print(f"jobs: {status['jobs_running']} running, {status['jobs_queued']} queued    slots: {slots}")
    if status["paused"]:
        _console.print(Text.assemble(("paused: ", "bold yellow"), "nothing new starts until 'hostd resume'"))
    for service in status["services"]:
        if service["reason"]:
            _console.print(printable(f"{service['name']} {waits(service['reason']['message'])}"))
    for warning in status["warnings"]:
        _console.print(Text.assemble(("warning: ", "bold yellow"), printable(warning["message"])))


def bar_cells(parts: dict[str, int], total_bytes: int, width: int) -> dict[str, int]:
    """Share out the bar. When the pool is overdrawn, the last parts, the floor among them, are cut short."""
    ends = [min(width, round(end * width / total_bytes)) for end in accumulate(parts.values(), initial=0)]
    return {name: end - start for name, (start, end) in zip(parts, pairwise(ends), strict=True)}


def _print_pool(title: str, pool: replies.Pool) -> None:
    grantable = format_size(pool["grantable_bytes"])
    _console.print(Text.assemble((title, "bold"), f": {grantable} of {format_size(pool['total_bytes'])} is grantable"))
    if pool["available_bytes"] is not None:
        in_use_bytes = pool["total_bytes"] - pool["available_bytes"]
        parts = {
            "services": pool["services_bytes"],
            "jobs": pool["leases_bytes"],
            "promises": pool["promised_bytes"],
            "others": max(0, in_use_bytes - pool["services_bytes"] - pool["leases_bytes"]),
            "floor": pool["floor_bytes"],
            "grantable": pool["grantable_bytes"] or 0,
        }
        cells = bar_cells(parts, pool["total_bytes"], min(_BAR_CELLS, _console.width))
        _console.print(Text.assemble(*((glyph * cells[name], colour) for name, (glyph, colour) in _LOOKS.items())))
        legend = [Text.assemble(_LOOKS[name], f" {name:9} {format_size(size):>11}") for name, size in parts.items()]
        for row in (legend[:3], legend[3:]):
            _console.print(Text("   ").join(row))
    _console.print()


def _print_services(services: Sequence[replies.Service]) -> None:
    rows = [service_cells(service, time.time()) for service in services]
    headings = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    print_table(headings, ([row[heading] for heading in headings] for row in rows))
    _console.print()
    if lines := [f"{service['name']}: {details}" for service in services if (details := service_details(service))]:
        _print_paragraph(lines)


def _print_gpu_holders(holders: Sequence[replies.GpuHolder]) -> None:
    if holders:
        rows = ((each["name"], str(each["pid"]), format_size(each["used_bytes"])) for each in holders)
        print_table(("ALSO ON THE GPU", "PID", "USES"), rows)
        _console.print()


def _print_paragraph(lines: Iterable[str]) -> None:
    """Indent the rest of a long line, so that it does not read as the next one."""
    for line in lines:
        _console.print(textwrap.fill(printable(line), _console.width, subsequent_indent="  ", break_on_hyphens=False))
    _console.print()


def _lease_row(lease: replies.Lease) -> tuple[str, ...]:
    return (
        f"job {lease['job_id']}" if lease["job_id"] else lease["id"],
        lease["name"] + (" (nested)" if lease["parent_id"] else ""),
        with_gpu(lease["memory_bytes"], lease["gpu_memory_bytes"]),
        with_gpu(lease["used_bytes"], lease["gpu_used_bytes"]),
    )
