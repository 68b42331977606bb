"""Where things lie on the head, relative to its home folder. No name holds text of the user's."""

from dataclasses import dataclass
from pathlib import Path

ROOT = Path(".farm")
PYTHON = ROOT / "venv/bin/python"
EDITION = ROOT / "edition.json"
FILES = ROOT / "files"  # the user's files, each under its own absolute path
WEIGHTS = ROOT / "weights"  # links to the published weights among them


@dataclass(frozen=True)
class Berth:
    """The folder of one sweep, from when it is sent until its run has come back."""

    path: Path

    @classmethod
    def of(cls, key: str, home: Path = Path()) -> Berth:
        return cls(home / ROOT / "sweeps" / key)

    @property
    def order(self) -> Path:
        """What was asked for. It is written last, and a berth without it holds no sweep."""
        return self.path / "order.json"

    @property
    def spec(self) -> Path:
        return self.path / "spec.yaml"

    @property
    def code(self) -> Path:
        return self.path / "code"

    @property
    def run(self) -> Path:
        return self.path / "run"

    @property
    def snapshot(self) -> Path:
        return self.path / "snapshot"

    @property
    def journal(self) -> Path:
        return self.path / "journal.json"

    @property
    def lock(self) -> Path:
        """Held for as long as the job lives."""
        return self.path / "job.lock"
