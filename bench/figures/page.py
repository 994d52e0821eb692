"""A Markdown page with marked sections that are replaced, while its prose stays."""
import re
from pathlib import Path


def _marked(name: str) -> re.Pattern[str]:
    return re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->\n)", re.DOTALL)


def require(page: Path, name: str) -> None:
    if not _marked(name).search(page.read_text()):
        raise ValueError(f"{page} has no place for '{name}'; add the lines <!-- {name} --> and "
                         "<!-- end -->")


def replace(page: Path, name: str, text: str) -> None:
    page.write_text(_marked(name).sub(lambda old: f"{old[1]}\n{text}\n{old[2]}", page.read_text()))
