"""The methods paragraph. Each sentence is made from what the run folder records."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator

from farm.analysis.ensembles import MODEL as ENSEMBLE
from farm.data.listing import counted
from farm.reporting.answer import corrected_on, estimate, name_of
from farm.reporting.results import FEATURES, Results, Search, Trial
from farm.reporting.wording import bounded, listed, sentence
from farm.spec.leaks import LEAKS, STOP_ON_SCORED
from farm.spec.models import RANDOM
from farm.store.schema import FAILED, PRUNED

_SAMPLERS = {
    "grid": "taken from a grid",
    "random": "drawn at random",
    "tpe": "proposed by a tree-structured Parzen estimator",
    "qmc": "drawn from a scrambled Sobol sequence",
    "gp": "proposed by Gaussian-process Bayesian optimisation",
}
_MODELS = {
    FEATURES: "classifiers on the frozen features of {}",
    "finetune": "fine-tuning of {}",
    "vanilla": "convolutional networks trained from scratch",
}
_PACKAGES = {
    "python": "Python",
    "ray": "Ray",
    "optuna": "Optuna",
    "torch": "PyTorch",
    "timm": "timm",
    "scikit-learn": "scikit-learn",
}
_CLASSIFIERS = {"lightgbm": "LightGBM", "xgboost": "XGBoost"}


def methods(results: Results) -> str:
    parts = (_data, _searches, _ensembles, _scoring, _selection, _software)
    return " ".join(sentence(words) for part in parts for words in part(results))


def _data(results: Results) -> Iterator[str]:
    labels, facts = Counter(results.samples["label"]), results.facts
    synthetic = "synthetic " * (results.spec.get("data", {}).get("layout") == "phantoms")
    sizes = listed(f"{name} {labels[name]:,}" for name in results.classes)
    yield f"The data were {labels.total():,} {synthetic}images in {len(results.classes)} classes ({sizes})"
    groups = f"{counted(len(set(results.samples['group'])), 'groups')} ({facts['grouping']})"
    if results.crossing_groups:
        yield f"They formed {groups}, of which {results.crossing_groups:,} crossed the split, so it is leaky"
    elif not results.ignores_groups:
        yield f"They formed {groups}, and no group crossed the split"
    if leaks := [LEAKS[name] for name in facts.get("leaks", ())]:
        yield f"The protocol was leaky on purpose: {listed(leaks)}"
    yield (
        f"A test set of {counted(results.sealed, 'images')} was sealed"
        if results.sealed
        else "No test set was held back"
    )
    held_out = f"{results.held_out:,}"
    if results.folds == 1:
        yield f"Models were trained on {results.sizes[-1]:,} images and validated on {held_out}"
    else:
        more = f", with {results.sizes[-1]:,} more used only for training" * bool(results.sizes[-1])
        yield f"Models were compared by {results.folds}-fold cross-validation on {held_out} images{more}"


def _searches(results: Results) -> Iterator[str]:
    asha = "asynchronous successive halving (ASHA)"
    for search in results.searches:
        backbones = sorted({_backbone(trial) for trial in search.trials if "backbone" in trial.config})
        what = _MODELS.get(search.model, search.model).format(listed(backbones))
        how = f" {_SAMPLERS[search.sampler]}" if search.sampler in _SAMPLERS else ""
        axes = dict.fromkeys(path.split(".")[0] for path in search.varied if path != "backbone")
        varying = f", varying {listed(axes, 30)}" * bool(axes)
        yield f"Search “{search.name}” tried {what} in {counted(len(search.trials), 'trials')}{how}{varying}"
        if patient := sum(isinstance(trial.config.get("patience"), int) for trial in search.trials):
            watched = "a held-back tenth of the training images, in any refit too"
            if STOP_ON_SCORED in results.facts.get("leaks", ()):
                watched = "the scored images, and in any refit on a held-back tenth of the training images"
            yield f"Early stopping, in {counted(patient, 'trials')}, watched the loss on {watched}"
        ends = []
        if pruned := search.statuses[PRUNED]:
            ends.append(f"{asha} stopped {pruned:,} of them early{_rule(search)}")
            asha = "ASHA"
        if failed := search.statuses[FAILED]:
            ends.append(f"{failed:,}{' of them' * (not ends)} failed")
        if ends:
            yield ", and ".join(ends)


def _backbone(trial: Trial) -> str:
    name = trial.config["backbone"]
    return name + " from random weights" * (trial.config.get(f"backbone.{name}.weights") == RANDOM)


def _ensembles(results: Results) -> Iterator[str]:
    rows = results.leaders("model", "search")
    for name in results.facts.get("ensembles") or ():
        if (ENSEMBLE, name) in rows:
            how = "its members were picked by their settings"
            if results.chooses_members(name):
                how = "for each fold its members were chosen on the other folds"
            yield f"{name_of(results.row(rows[ENSEMBLE, name]))} averaged stored predictions; {how}"


def _rule(search: Search) -> str:
    """ASHA's settings, if one set of them stopped all the pruned trials."""
    rules = {trial.scheduler for trial in search.trials if trial.status == PRUNED}
    if len(rules) > 1:
        return ""
    rule = json.loads(rules.pop())
    grace = search.span(rule["grace"])
    return f" (first rung after {grace}, reduction factor {rule['reduction']})"


def _scoring(results: Results) -> Iterator[str]:
    if not results.winner:
        return
    pooled = "pooled held-out" if results.folds > 1 else "validation"
    ranked = "Complete trials and ensembles" if results.summary["ensembles"] else "Complete trials"
    yield f"{ranked} were ranked by {results.metric_name} on the {pooled} predictions"
    positive = results.facts["positive"]
    judged = f"“{positive}” was the positive class"
    judged = judged if positive else "per-class metrics were macro-averaged, one class against the rest"
    yield f"The predicted class was the most probable one, and {judged}"
    if results.summary["final"]:
        yield (
            "The 95% intervals are Wilson intervals at the effective sample size given by "
            f"{results.statistics.resamples:,} bootstrap resamples of the groups"
        )
        if len(results.ids) > 1:
            yield "Ties with the best were judged on paired resamples, allowing for multiple comparisons"


def _selection(results: Results) -> Iterator[str]:
    if not (winner := results.winner):
        return
    summary, name = results.summary, results.metric_name

    def stated(kind: str) -> str:
        return bounded(*estimate(results, kind, results.metric), "95% interval ")

    yield f"The best was {name_of(winner)}, with a held-out {name} of {stated('raw')}"
    if summary["corrected"]:
        yield (
            "Corrected for selection by bootstrap bias-corrected cross-validation "
            f"(doi:10.1007/s10994-018-5714-4), on {corrected_on(results)}, "
            f"the {name} was {stated('corrected')}"
        )
    else:
        yield "This score is not corrected for selection"
    if summary["test"]:
        refitted = "With its members refitted" if winner["model"] == ENSEMBLE else "Refitted"
        unsealed = len(results.samples["fold"]) - results.sealed
        yield f"{refitted} on all {unsealed:,} unsealed images, its test {name} was {stated('test')}"
    if results.sealed and (looks := summary["test_looks"]) is not None:
        times = {0: "has not been scored", 1: "was scored once"}.get(looks, f"was scored {looks} times")
        yield f"The test set {times}" + ", and not with this model" * bool(looks and not summary["test"])


def _software(results: Results) -> Iterator[str]:
    versions = defaultdict(str, results.facts["versions"])
    versions["xgboost"] = versions["xgboost"] or versions["xgboost-cpu"]
    used = {trial.config.get("classifier") for trial in results.trials}
    packages = _PACKAGES | {name: title for name, title in _CLASSIFIERS.items() if name in used}
    others = listed(f"{title} {versions[name]}" for name, title in packages.items() if versions[name])
    words = f"The run was started with farm {versions['tunefarm']} ({others})"
    if hardware := results.facts.get("hardware"):
        kind = "GPUs" if hardware["gpus"] else "CPUs"
        words += f" on {counted(int(hardware[kind.lower()]), kind)} ({hardware['name']})"
    yield words
    if precisions := sorted({trial.dtype for trial in results.trials if trial.dtype}):
        yield f"Networks ran in {listed(precisions)}"
