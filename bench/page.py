"""The tables of docs/benchmark.md."""

import re
from pathlib import Path


def update_table(page: Path, title: str, header: list[str], rows: list[list[str]]) -> None:
    """Replaces the rows for the same work and device under this title, and adds what is new."""
    text = page.read_text() if page.exists() else ""
    old = re.search(rf"### {re.escape(title)}\n\n((\|.*\n)+)", text)
    old_rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in old[1].splitlines()[2:]] if old else []
    merged = {(row[0], row[1]): row for row in [*old_rows, *rows]}
    table = "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *merged.values()])
    section = f"### {title}\n\n{table}"
    page.write_text(text.replace(old[0], section) if old else f"{text}\n{section}")
