import json
import math
from contextlib import contextmanager

from farm.cluster.relay import Journal, News, Replay
from farm.search.status import SearchStatus, Status, SweepProgress


def test_progress_is_replayed_once_however_often_it_is_read(tmp_path):
    seen = []

    class Screen(SweepProgress):
        note = show = staticmethod(seen.append)

        @contextmanager
        def stage(self, name, total=None):
            seen.append((name, total))
            yield seen.append
            seen.append("end")

    journal = Journal(tmp_path / "journal.json")
    status = Status("auc", [SearchStatus("frozen", None, 3, 4, 1, 2, 0.9, None)], math.inf)
    with Replay(Screen(), said=["known"]) as replay:

        def read():
            replay.tell(News.parse(json.loads(json.dumps(journal.news.since(replay.heard)))))

        journal.note("known")
        journal.note("new")
        with journal.stage("Decoding", 10) as advance:
            for done in (3, 0, 4):
                advance(done)
                read()
        journal.show(status)
        read()
    assert seen == ["new", ("Decoding", 10), 3, 4, "end", status]
