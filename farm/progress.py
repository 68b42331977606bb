"""How the lower layers tell the user what they are doing, without knowing about terminals."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """Says nothing. The display overrides it."""

    def note(self, text: str) -> None:
        """Show a line that stays."""

    @contextmanager
    def stage(self, name: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
        """Show a piece of work. Yields a function that adds to the count done, from any thread."""
        yield lambda done: None
