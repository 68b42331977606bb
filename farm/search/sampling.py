"""Proposing the points of a space with Optuna, through its ask and tell."""

import random
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from farm.spec.space import Choice, Config, Range, Space, count, draw

Scores = Mapping[float, float]  # by rung


@dataclass(frozen=True)
class Proposal:
    point: Config
    ticket: optuna.Trial


class Sampler:
    def __init__(self, name: str, space: Space, seed: int, trials: int) -> None:
        self.space, self._random = space, random.Random(seed)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            self.study = optuna.create_study(direction="maximize", sampler=_build(name, seed, trials))

    def ask(self, *, at_random: bool = False) -> Proposal:
        """Draw a point. `at_random` makes every combination equally likely, to get away from repeats."""
        if at_random:
            chooser = _Uniform(self._random, {})
            draw(self.space, chooser)
            self.study.enqueue_trial(chooser.made)
        ticket = self.study.ask()
        return Proposal(draw(self.space, _Suggestions(ticket)), ticket)

    def tell(self, proposal: Proposal, value: float | None, rungs: Scores) -> None:
        """Report a score or, for a pruned trial, only its rungs. With neither, the point teaches nothing."""
        for step, score in enumerate(rungs.values()):
            proposal.ticket.report(score, step)
        self.study.tell(proposal.ticket, value, _state(value, rungs))

    def remember(
        self, decisions: Iterable[tuple[Choice | Range, float]], value: float | None, rungs: Scores
    ) -> None:
        """As `tell`, for a stored trial."""
        made = list(decisions)
        self.study.add_trial(
            optuna.trial.create_trial(
                state=_state(value, rungs),
                value=value,
                params={node.name: decision for node, decision in made},
                distributions={node.name: _distribution(node) for node, _ in made},
                intermediate_values=dict(enumerate(rungs.values())),
            )
        )


def _build(name: str, seed: int, trials: int) -> optuna.samplers.BaseSampler:
    # A small budget would otherwise be spent wholly on the random start.
    startup = max(3, min(10, trials // 3))
    match name:
        case "tpe":
            return optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=startup, multivariate=True, group=True
            )
        case "gp":
            return optuna.samplers.GPSampler(seed=seed, n_startup_trials=startup)
        case "qmc":
            return optuna.samplers.QMCSampler(seed=seed, scramble=True)
    return optuna.samplers.RandomSampler(seed=seed)


def _state(value: float | None, rungs: Scores) -> TrialState:
    return TrialState.COMPLETE if value is not None else TrialState.PRUNED if rungs else TrialState.FAIL


def _distribution(node: Choice | Range) -> BaseDistribution:
    if isinstance(node, Choice):
        size = len(node.options)
        return IntDistribution(0, size - 1) if node.ordered else CategoricalDistribution(range(size))
    if node.whole:
        return IntDistribution(int(node.low), int(node.high), log=node.log)
    return FloatDistribution(node.low, node.high, log=node.log)


@dataclass(frozen=True)
class _Suggestions:
    ticket: optuna.Trial

    def option(self, choice: Choice) -> int:
        if choice.ordered:
            return self.ticket.suggest_int(choice.name, 0, len(choice.options) - 1)
        return self.ticket.suggest_categorical(choice.name, range(len(choice.options)))

    def number(self, span: Range) -> float:
        if span.whole:
            return self.ticket.suggest_int(span.name, int(span.low), int(span.high), log=span.log)
        return float(self.ticket.suggest_float(span.name, span.low, span.high, log=span.log))


@dataclass(frozen=True)
class _Uniform:
    """Makes the discrete decisions. Real numbers are left to the sampler."""

    random: random.Random
    made: dict[str, float]

    def option(self, choice: Choice) -> int:
        sizes = [min(count(option), 1e9) for option in choice.options]
        self.made[choice.name] = index = self.random.choices(range(len(sizes)), sizes)[0]
        return index

    def number(self, span: Range) -> float:
        if span.whole:
            self.made[span.name] = self.random.randint(int(span.low), int(span.high))
        return span.low
