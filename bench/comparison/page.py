"""A page of the manual with marked sections that are replaced, while its prose stays."""
import argparse
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from comparison.command import guarded
from comparison.report import machine
from testnet.network import ROOT

Points = Mapping[str, Callable[[], str]]  # each returns Markdown


def _marked(name: str) -> re.Pattern[str]:
    return re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)


def require(page: Path, name: str) -> None:
    if not _marked(name).search(page.read_text()):
        raise ValueError(f"{page} has no place for '{name}'; add the lines <!-- {name} --> and "
                         "<!-- end -->")


def replace(page: Path, name: str, text: str) -> None:
    page.write_text(_marked(name).sub(lambda old: f"{old[1]}\n{text}\n{old[2]}", page.read_text()))


def _parse_arguments(points: Points, page: str, description: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("points", metavar="POINT", nargs="*", default=list(points),
                        help=f"{', '.join(points)}; all by default")
    parser.add_argument("--page", metavar="FILE", type=Path, default=ROOT / page,
                        help=f"the page whose tables are replaced ({page})")
    options = parser.parse_args()
    for name in options.points:
        if name not in points:
            parser.error(f"'{name}' is no point; give {', '.join(points)}")
    return options


def regenerate(tool: str, points: Points, page: str, description: str) -> int:
    """The whole of bench/TOOL: measures points, replaces their tables, and gives the status."""
    options = _parse_arguments(points, page, description)

    def work() -> int:
        for name in options.points:  # a wrong page is refused before the long runs
            require(options.page, f"{tool} {name}")
        for name in options.points:
            text = f"{points[name]()}\nMeasured by `bench/{tool} {name}` on {machine()}.\n"
            print(text, flush=True)
            replace(options.page, f"{tool} {name}", text)
        return 0

    return guarded(work)
