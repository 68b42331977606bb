"""Setting aside the stored trials whose code or weights have changed since they ran."""

import json

from farm.errors import FarmError
from farm.progress import Progress
from farm.search.candidates import Resolver, weights_file
from farm.store.writer import Writer


def set_aside_outdated(writer: Writer, resolver: Resolver, progress: Progress, *, sweeping: bool) -> None:
    """A score that a mended bug produced must not stay the winner. Undoing the change brings it back.

    Only a sweep may set every trial aside, as only a sweep runs new ones.
    """
    facts, outdated = writer.folder.facts, []
    files = facts.get("weights_files", {}) | resolver.backbones.own_files()
    rows = writer.folder.committed(["trial_id", "config", "code", "weights"]).to_pylist()
    for row in rows:
        config = json.loads(row["config"])
        try:
            changed = resolver.code(config) != row["code"]
        except FarmError:  # a part that is no longer installed has not thereby changed
            changed = False
        if (own := weights_file(config)) and not changed:
            file = resolver.backbones.own(files.get(row["weights"], own))
            changed = file is not None and file.digest != row["weights"]
        if changed:
            outdated.append(row["trial_id"])
    if rows and len(outdated) == len(rows) and not sweeping:
        raise FarmError(
            f"No trial of {writer.folder.path} can be trained again, as farm's training code, your own part "
            "or a weights file has changed. The run is left as it was. Undo the change, or sweep again."
        )
    writer.update_facts(outdated=outdated, weights_files=files)
    if outdated:
        progress.note(
            f"{len(outdated):,} stored trials are left out, as their code or weights have since changed."
        )
