"""The command that measures points, and replaces their tables in a page of the manual."""
import argparse
import re
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from comparison.report import machine
from testnet.network import ROOT
from testnet.sandbox import NetworkError

Points = Mapping[str, Callable[[], str]]  # each returns Markdown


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


def _around_table(page: Path, tool: str, name: str) -> tuple[str, str]:
    """The page's text before and after one point's table."""
    parts = re.fullmatch(rf"(.*<!-- {tool} {name} -->\n).*?(<!-- end -->.*)", page.read_text(),
                         re.DOTALL)
    if not parts:
        raise ValueError(f"{page} needs the lines '<!-- {tool} {name} -->' and '<!-- end -->'")
    return parts[1], parts[2]


def regenerate(tool: str, points: Points, page: str, description: str) -> int:
    """Returns the exit status of bench/TOOL."""
    options = _parse_arguments(points, page, description)
    try:
        for name in options.points:  # a wrong page is refused before the long runs
            _around_table(options.page, tool, name)
        for name in options.points:
            text = f"{points[name]()}\nMeasured by `bench/{tool} {name}` on {machine()}.\n"
            print(text, flush=True)
            options.page.write_text(f"\n{text}\n".join(_around_table(options.page, tool, name)))
    except (ValueError, OSError, NetworkError, subprocess.SubprocessError) as error:
        print(f"{tool}: {error}", file=sys.stderr)
        return 2 if isinstance(error, ValueError) else 1
    except KeyboardInterrupt:
        return 130
    return 0
