"""The model card. It names no file, patient or folder, so that it can be shared."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from farm.analysis.configurations import as_word
from farm.data.copies.signatures import SIDE
from farm.data.listing import counted
from farm.inference.manifest import RESEARCH_USE, SIGNATURES, Manifest, Member, Scores
from farm.reporting.wording import MISSING, bounded, capital, listed, metric_name, model_name, visible
from farm.spec.data import DataSpec
from farm.store.folder import RunFolder

_METRICS = ("auc", "auc_pr", "accuracy", "balanced_accuracy", "sensitivity", "specificity", "precision", "f1")
_KEEP_FEATURES = ("knn", "svm")
_PACKAGES = ("tunefarm", "python", "torch", "timm", "scikit-learn", "lightgbm", "xgboost", "xgboost-cpu")


@dataclass(frozen=True)
class Origin:
    """Where an exported model comes from."""

    folder: RunFolder
    data: DataSpec
    trained: np.ndarray  # sample ids
    look: int | None  # at the sealed test, with these very files
    all_data: bool

    @property
    def status(self) -> str:
        summary = self.folder.summary()
        if self.look:
            return (
                f"These very weights were scored on {summary['test_images']:,} sealed images, in look "
                f"{self.look} of {summary['test_looks']}."
            )
        if self.all_data:
            return "This model is not tested: it was refitted on all the images, the sealed ones included."
        if not summary["test_images"]:
            return "This model is not tested: its run sealed no test set."
        return "This model is not tested: these weights were never scored on the sealed images."


def model_card(manifest: Manifest, origin: Origin) -> str:
    head = [
        f"# Model card: {_code(origin.folder.facts['name'])}, row {manifest.trial_id}",
        f"**{RESEARCH_USE}**",
        *[f"**{manifest.leak_warning}**"] * bool(manifest.leaks),
        f"It sorts images into {listed(map(_code, manifest.classes), 1000)}. {origin.status}",
    ]
    sections = {
        "Scores": _scores,
        "Use": _use,
        "Data": _data,
        "Protocol": _protocol,
        "Model": _model,
        "What this folder reveals about the training images": _disclosure,
    }
    body = [text for title, write in sections.items() for text in (f"## {title}", *write(manifest, origin))]
    return "\n\n".join([*head, *body]) + "\n"


def _scores(manifest: Manifest, origin: Origin) -> Iterator[str]:
    summary, held_out = origin.folder.summary(), manifest.held_out
    metric = summary["metric"]
    columns = {"Sealed test": manifest.test} if manifest.test else {}
    columns["Held out"] = held_out
    yield _table(
        ["Metric (95% interval)", *(f"{title}, {each.images:,} images" for title, each in columns.items())],
        [
            [capital(metric_name(name)), *(_estimate(each, name) for each in columns.values())]
            for name in dict.fromkeys([metric, *_METRICS])
        ],
    )
    judged = (
        f"{_code(manifest.positive)} is the positive class."
        if manifest.positive
        else "Metrics of a class are averaged over the classes, each against the rest."
    )
    yield (
        f"{judged} The held-out scores are of this configuration as trained for each fold, not of these "
        "weights. They also ranked it among the others, so they are likely too high."
    )
    if summary["winner"] == manifest.trial_id and summary["corrected"]:
        corrected = bounded(summary["corrected"][metric], (summary["corrected_interval"] or {}).get(metric))
        plain = ", without the threshold," * (manifest.threshold is not None)
        yield f"Corrected for that choice{plain or ','} the held-out {metric_name(metric)} is {corrected}."
    if manifest.threshold is not None:
        yield (
            f"Scores use the threshold of {manifest.threshold:.4g}, which was fitted for a sensitivity of "
            f"{manifest.sensitivity:g} on the held-out predictions. So the held-out sensitivity is met by "
            "construction, and on new images it may fall short."
        )
    yield "No score here is from another source of images. `farm evaluate` measures that."


def _use(manifest: Manifest, origin: Origin) -> Iterator[str]:
    own = sorted({part for member in manifest.members for part in member.own_parts})
    yield f"```sh\nfarm predict THIS_FOLDER IMAGES{' --trust-own-parts' * bool(own)}\n```"
    decoding = manifest.decoding
    inputs = "grey images, and turns colour to grey" if manifest.channels == 1 else "colour or grey images"
    yield (
        f"It takes {inputs if manifest.any_grey else 'colour images'}. "
        + f"In 16-bit images, {decoding.black} is black and {decoding.white} is white. " * manifest.any_deep
        + f"Each is shrunk to at most {decoding.max_side} pixels a side, passed through the `preprocess` "
        "steps below, and stretched to a square of `image_size`."
    )
    if origin.data.crop:
        yield "It was trained on crops around lesions, so give it crops and not whole images."
    yield f"{_plain(manifest.rule)} Any image gets one of the classes, however unlike the training data."
    if own:
        yield f"It needs {listed(map(_code, own))}, which is not part of farm or of this folder."


def _data(manifest: Manifest, origin: Origin) -> Iterator[str]:
    facts, labels = origin.folder.facts, origin.folder.table("samples", ["label"])["label"]
    everything, trained = Counter(labels.to_pylist()), Counter(labels.take(origin.trained).to_pylist())
    if origin.data.layout == "phantoms":
        yield "The images are synthetic phantoms. Scores on them say nothing about real ultrasound."
    yield _table(
        ["Class", "Images", "Trained on"],
        [[_code(name), f"{everything[name]:,}", f"{trained[name]:,}"] for name in manifest.classes],
    )
    for name, olds in manifest.merges.items():
        if olds != [name]:
            yield f"{_code(name)} is the data's {listed(map(_code, olds))}."
    known = f", known on Kaggle as {_code(origin.data.kaggle)}" if origin.data.kaggle else ""
    yield f"The layout is {_code(origin.data.layout)}{known}. Its digest is `{facts['data_fingerprint']}`."


def _protocol(manifest: Manifest, origin: Origin) -> Iterator[str]:
    folder, summary = origin.folder, origin.folder.summary()
    ids, trials = folder.table("leaderboard", ["trial_id"])["trial_id"].to_pylist(), summary["trials"]
    folds = f"{summary['folds']}-fold cross-validation" if summary["folds"] > 1 else "one validation set"
    yield (
        f"A sweep ran {counted(sum(trials.values()), 'trials')}, of which {trials['complete']:,} completed. "
        f"They were ranked by {metric_name(summary['metric'])} under {folds} ({summary['grouping']}), with "
        f"{summary['test_images']:,} images sealed for the test. This row ranks "
        f"{ids.index(manifest.trial_id) + 1:,} of {len(ids):,}, and was then refitted on "
        f"{manifest.trained_on:,} images."
    )
    used = (f"{name} {manifest.versions[name]}" for name in _PACKAGES if name in manifest.versions)
    yield f"It was made with {listed(used)}."


def _model(manifest: Manifest, _: Origin) -> Iterator[str]:
    if len(manifest.members) > 1:
        yield f"The probabilities are a weighted mean over {len(manifest.members)} members."
    for member in manifest.members:
        weight = f", weight {member.weight:.3g}" * (len(manifest.members) > 1)
        yield f"Trial {member.trial_id} ({model_name(member.model)}{weight}):"
        yield _table(["Setting", "Value"], _settings(member))
    if any(member.backbone for member in manifest.members):
        yield "`backbones/` holds the weights that training began from. Their own licence applies to them."


def _settings(member: Member) -> list[list[str]]:
    settings = member.config | {"epochs": member.epochs, "precision": member.precision}
    return [
        [_code(path), _code(as_word(value))]
        for path, value in sorted(settings.items())
        if value not in (None, "none", [], 0) or path == "preprocess"
    ]


def _disclosure(manifest: Manifest, _: Origin) -> Iterator[str]:
    yield "It holds no image, file name or patient id. Any model's weights may recall its training data."
    if SIGNATURES in manifest.files:
        yield (
            f"`{SIGNATURES}` lets `farm evaluate` recognise copies of the {manifest.trained_on:,} training "
            "images. For each it has the row number in the run, a hash, its coarse shading, descriptors of "
            f"keypoints, and a black-and-white sketch of its texture at up to {SIDE}×{SIDE} pixels. "
            "A rough outline can be drawn from these, and whoever has an image can tell whether it was "
            "trained on. To share the model without them, export it with `--no-signatures`."
        )
    else:
        yield "It has no signatures of them, so `farm evaluate` cannot recognise their copies."
    used = {member.config["classifier"] for member in manifest.members}
    if keeping := [name for name in _KEEP_FEATURES if name in used]:
        yield f"The files of {listed(map(_code, keeping))} hold features and labels of training images."


def _estimate(found: Scores, name: str) -> str:
    return bounded(found.scores[name], found.intervals.get(name)) if name in found.scores else MISSING


def _table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = ([cell.replace("|", r"\|") for cell in row] for row in [headers, ["---"] * len(headers), *rows])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _code(text: str) -> str:
    """A user's words, where Markdown leaves them alone."""
    return "`" + " ".join(visible(text).replace("`", "'").split()) + "`"


def _plain(text: str) -> str:
    return re.sub(r"[\\`*<\[\]]", r"\\\g<0>", " ".join(visible(text).split()))
