"""When a trial is handed to Tune, and what follows if it comes back unfinished."""

import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from farm.search.capacity import Capacity
from farm.search.coordinator import Coordinator, Flight
from farm.search.exploration import Exploration

CHECKPOINT_SECONDS = 60.0  # the least time between a trial's checkpoints
MOST_DEATHS = 3  # in a row, with no new step between them

log = logging.getLogger(__name__)


@dataclass
class Launch:
    """A flight's way through Tune, which may take several of Tune's trials."""

    flight: Flight
    gpu: float
    heard: float | None = None  # when it began or last reported, and None while it waits for a place
    deaths: int = 0
    furthest: int = 0  # in steps


class Dispatcher:
    """For searches whose trials all take the same share of a GPU."""

    def __init__(
        self,
        coordinator: Coordinator,
        explorations: Sequence[Exploration],
        gpu: float,
        capacity: Callable[[], Capacity],
    ) -> None:
        self.coordinator, self.explorations = coordinator, explorations
        self.gpu, self.capacity = gpu, capacity
        self.launched: dict[str, Launch] = {}
        self._again: deque[Launch] = deque()

    @property
    def busy(self) -> bool:
        """Whether there is work left, and time for it."""
        left = self.launched or self._again or any(each.wanted for each in self.explorations)
        return bool(left) and not self.coordinator.out_of_time

    def next(self) -> Launch | None:
        self.coordinator.slots = max(1, self.capacity().slots(self.gpu))
        if self._again:
            launch = self._again.popleft()
        elif self._has_room() and (flight := self.coordinator.start(self.explorations)):
            launch = Launch(flight, self.gpu)
        else:
            return None
        self.launched[launch.flight.trial.id] = launch
        return launch

    def hear(self, trial_id: str) -> Flight:
        launch = self.launched[trial_id]
        launch.heard = time.monotonic()
        return launch.flight

    def died(self, trial_id: str, cause: str) -> None:
        launch = self.launched.pop(trial_id)
        limit, steps = launch.flight.exploration.search.time_limit, len(launch.flight.curve)
        launch.deaths = 1 if steps > launch.furthest else launch.deaths + 1
        launch.furthest = max(launch.furthest, steps)
        # A worker ends itself at the limit, which works even where it hangs outside Python.
        if launch.heard and time.monotonic() - launch.heard >= limit:
            error = f"a step was still running after {limit:g} s. If it needs longer, raise time_limit."
            self.coordinator.finish(trial_id, error=error)
        elif launch.deaths >= MOST_DEATHS:
            error = f"its process died {MOST_DEATHS} times in a row, perhaps for lack of memory. {cause}"
            self.coordinator.finish(trial_id, error=error)
        else:
            self._retry(launch, cause)

    def out_of_gpu_memory(self, trial_id: str, cause: str) -> None:
        launch = self.launched.pop(trial_id)
        if 0 < launch.gpu < 1:
            launch.gpu = 1
            self._retry(launch, cause)
        else:
            error = f"it does not fit a whole GPU. Lower its batch_size or image_size. {cause}"
            self.coordinator.finish(trial_id, error=error)

    def _has_room(self) -> bool:
        alone = [each for each in self.launched.values() if each.gpu > self.gpu]
        # While one waits for a whole GPU, no other may start: those that share would never leave one free.
        if any(each.heard is None for each in alone):
            return False
        return len(self.launched) + sum(int(1 / self.gpu) - 1 for _ in alone) < self.coordinator.slots

    def _retry(self, launch: Launch, cause: str) -> None:
        log.warning("Trial %s runs again. %s", launch.flight.trial.id, cause)
        launch.flight.curve.clear()  # a checkpoint reports its steps again
        launch.heard = None
        self._again.append(launch)
