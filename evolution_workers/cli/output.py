"""Everything that commands print. Users' text never reaches the terminal as markup or escapes."""

import json
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import click

Row = dict[str, Any]
Columns = Mapping[str, str | Callable[[Row], object]]

_NARROWEST_COLUMN = 30
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: object) -> str:
    return _UNPRINTABLE.sub("", "" if text is None else str(text))


def say(text: str = "", **style: Any) -> None:
    click.secho(plain(text), **style)


def notice(text: str) -> None:
    click.secho(plain(text), err=True, fg="yellow")


def complain(text: str) -> None:
    click.secho(f"evolve: {plain(text)}", err=True, fg="red")


def say_json(data: object) -> None:
    click.echo(json.dumps(data, indent=2))


def say_item(text: str, indent: int = 2, **style: Any) -> None:
    """A paragraph that wraps under its own start."""
    import textwrap

    width = max(40, min(shutil.get_terminal_size((100, 24)).columns, 120))
    hang = indent + 2 * text.startswith("- ")
    lines = textwrap.wrap(
        text,
        width,
        initial_indent=" " * indent,
        subsequent_indent=" " * hang,
        break_on_hyphens=False,
        break_long_words=False,  # a path or an id stays whole, to be copied
    )
    say("\n".join(lines), **style)


def say_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """On a terminal the last column takes the room that is left, or else a line of its own."""
    from rich.cells import cell_len, set_cell_size

    cells = [[" ".join(plain(cell).split()) for cell in row] for row in (headings, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)][:-1]
    columns = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    room = columns - sum(widths) - 2 * len(widths)
    for at, (*fixed, last) in enumerate(cells):
        start, bold = "  ".join(map(set_cell_size, fixed, widths)), at == 0 or None
        if cell_len(last) <= room or room >= _NARROWEST_COLUMN:
            say(f"{start}  {_cut(last, room)}".rstrip(), bold=bold)
        else:
            say(start.rstrip(), bold=bold)
            if last:
                say(f"  {_cut(last, columns - 2)}", bold=bold, dim=True)


def say_rows(
    rows: Sequence[Row], as_json: bool, columns: Columns, empty: str, limit: int | None = None
) -> None:
    """A listing. Each column is a heading, with a row's key or a function of the row."""
    if as_json:
        say_json(rows)
    elif rows:
        cells = [
            [row[c] if isinstance(c, str) else c(row) for c in columns.values()] for row in rows
        ]
        say_table([*map(str.upper, columns)], cells)
        say_if_cut(rows, limit)
    else:
        say(empty)


def _cut(text: str, room: int) -> str:
    from rich.cells import cell_len, set_cell_size

    return text if cell_len(text) <= room else set_cell_size(text, room - 1) + "…"


def say_if_cut(rows: Sequence[object], limit: int | None) -> None:
    if len(rows) == limit:
        say(f"Only {limit:,} are shown; --limit 0 shows all.", dim=True)


def say_diff(diff: str) -> None:
    colours = {"+": "green", "-": "red", "@": "cyan"}
    for line in diff.split("\n"):
        say(line, fg=colours.get(line[:1]))


def say_cost_of_names() -> None:
    """For a workspace that keeps no transcripts only because nobody has chosen yet."""
    notice(
        "Only tool names and masked errors are kept here, so advice cannot give the command or "
        'argument that fixes an error. To keep redacted transcripts, set evidence = "transcript" '
        'in evolution.toml and read your traces again. evidence = "names" ends this notice.'
    )


def place(row: Row) -> str:
    """A row's tenant and project."""
    return ": ".join(filter(None, (row["tenant"], row["project"])))


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
