"""A trial as a plain generator."""

from collections.abc import Iterator

from farm.training.supplies import Supplies
from farm.training.task import Task
from farm.training.trial import Course, Step, Trial


def trial_steps(trial: Trial, task: Task, supplies: Supplies, course: Course) -> Iterator[Step]:
    """Run a trial fold by fold. A scheduler prunes it by not asking for the next step."""
    # Each kind takes seconds to import: one needs scikit-learn, and the other torch.
    if not trial.network:
        from farm.training.features import features_steps

        return features_steps(trial, task, supplies, course.fold)
    from farm.training.networks import network_steps

    return network_steps(trial, task, supplies, course)
