"""What every section is given."""
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from testnet.mpi import Mpi


@dataclass
class Context:
    page: Path
    mpis: list[Mpi]
    minutes: float  # for the sweep
    rounds: int | None

    def picture(self, name: str, caption: str, draw: Callable[[Path], None]) -> str:
        """Draws a file beside the page, and gives the Markdown that shows it."""
        path = self.page.with_name(f"{self.page.stem}-{name}.png")
        draw(path)
        return f"\n![{caption}]({path.name})\n"


def output_of(*command: object) -> str:
    """A failure's own message goes to standard error."""
    return subprocess.run([str(word) for word in command], stdout=subprocess.PIPE, text=True,
                          check=True, timeout=600).stdout
