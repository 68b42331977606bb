import json
import shutil
import socket
import sys
import time
from unittest.mock import Mock

import numpy as np
import pytest

import farm
from farm import api
from farm.cluster import relay, sweep
from farm.cluster.places import EDITION, FILES
from farm.search.runtime import ray_session
from farm.search.status import SweepProgress
from farm.spec.loading import load_spec
from farm.store.checkpoints import Checkpoint, Checkpoints
from farm.store.folder import RunFolder
from farm.store.models import looks_taken
from tests.analysis.runs import add_look, grid_run
from tests.cluster.nearby import make_head
from tests.making import draw_images, run_farm, save_weights, write_spec

pytestmark = pytest.mark.skipif(not shutil.which("rsync"), reason="needs rsync")

AWKWARD = 'it\'s "é" $HOME; -x *'


class Study:
    def __init__(self, folder, weights, monkeypatch):
        self.cluster, self.home = make_head(folder, monkeypatch)
        self.folder, self.out = folder / AWKWARD, folder / "runs" / AWKWARD
        self.images = draw_images(self.folder / "images")
        rows = [f"{file.parent.name}/{file.name},{file.parent.name}\n" for file in self.images.rglob("*.png")]
        (self.folder / "labels.csv").write_text("image,label\n" + "".join(rows))
        self.weights = shutil.copy(weights, self.folder / "my weights.safetensors")
        self.write_spec({"path": "images", "table": "labels.csv"})

    def write_spec(self, data, **space):
        space = {"backbone": {"test_resnet": {"weights": self.weights.name}}, "image_size": 32} | space
        search = {"model": "features", "scheduler": "none", "space": space}
        self.spec = write_spec(self.folder, {"frozen": search}, data, precision="fp32")

    def sweep(self, **options):
        return farm.sweep(self.spec, out=self.out, cluster=self.cluster, **options)

    def send_and_press_ctrl_c(self):
        class Impatient(SweepProgress):
            def note(self, text):
                if "goes on if you disconnect" in text:
                    raise KeyboardInterrupt

        (self.home / "idle").touch()
        with pytest.raises(KeyboardInterrupt):
            sweep.run_on_cluster(
                load_spec(self.spec), self.out, self.cluster, Impatient(), retry_failed=False
            )

    def stop(self):
        api.stop(self.spec, out=self.out, cluster=self.cluster, quiet=True)

    def on_head(self, path):
        return self.home / FILES / path.relative_to("/")

    @property
    def berths(self):
        return list(self.home.glob(".farm/sweeps/*"))


@pytest.fixture
def study(tmp_path, weights, monkeypatch):
    monkeypatch.setattr(relay, "SECONDS", 0.01)
    return Study(tmp_path, weights, monkeypatch)


def test_a_sweep_takes_all_that_it_names_and_its_run_comes_back_with_local_paths(
    study, tmp_path, monkeypatch, capfd
):
    (parts := tmp_path / "parts").mkdir()
    (parts / "sent_part.py").write_text("def make():\n    from sent_helper import model\n    return model\n")
    (parts / "sent_helper.py").write_text("import sklearn.naive_bayes as b\nmodel = b.GaussianNB()\n")
    monkeypatch.syspath_prepend(parts)
    (published := tmp_path / "published").mkdir()
    save_weights("test_resnet", published / "test_resnet.r160_in1k.safetensors", seed=1)
    monkeypatch.setenv("FARM_WEIGHTS", str(published))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    study.write_spec(
        {"path": "images", "table": "labels.csv"},
        backbone={"test_resnet": {"weights": [study.weights.name, "pretrained"]}},
        classifier=["sent_part:make", "tests.own_parts:broken"],
    )
    expected = load_spec(study.spec, overrides=["seed=3"], budget="1h").to_yaml()
    send = sweep.RemoteRun.send

    def send_and_hide(*arguments):
        send(*arguments)
        for folder in (study.folder, parts, published):
            folder.rename(f"{folder}-hidden")

    monkeypatch.setattr(sweep.RemoteRun, "send", send_and_hide)
    run = study.sweep(overrides=["seed=3"], budget="1h")
    assert sorted(run.trials.status) == ["complete"] * 2 + ["failed"] * 2 and set(run.trials.seed) == {3}
    assert run.summary["test_looks"] == 1 and (run.path / "report.html").exists()
    assert (run.path / "spec.yaml").read_text() == expected
    assert list(run.facts["weights_files"].values()) == [str(study.weights)]
    assert not study.berths
    shown = capfd.readouterr()
    assert not shown.out and shown.err.count("60 images") == 1 and "this classifier is broken" in shown.err


def test_the_head_holds_the_data_as_it_now_is(study, tmp_path):
    study.write_spec({"path": "images"})
    study.send_and_press_ctrl_c()
    study.stop()
    (study.images / "benign/0.png").rename(study.images / "malignant/-moved\n.png")
    (study.images / "benign/1.png").rename(tmp_path / "elsewhere.png")
    (study.images / "benign/1.png").symlink_to(tmp_path / "elsewhere.png")
    (study.images / "benign/loop").symlink_to(study.images)
    (study.images / ".secret").touch()
    study.send_and_press_ctrl_c()
    there = study.on_head(study.images)
    assert {file.name for file in (there / "benign").iterdir()} == {f"{n}.png" for n in range(1, 30)}
    assert (there / "malignant/-moved\n.png").exists() and not (there / ".secret").exists()
    assert not (there / "benign/1.png").is_symlink()


def test_the_same_command_follows_across_a_lost_connection_and_another_is_refused(study, monkeypatch):
    study.send_and_press_ctrl_c()
    with pytest.raises(farm.FarmError, match=r"running another sweep .* --stop"):
        study.sweep(retry_failed=True, quiet=True)
    said, offline = [], study.home.parent / "offline"

    class Watcher(SweepProgress):
        def note(self, text):
            said.append(text)
            if "Following" in text:
                offline.touch()
                heads[0]._session[0].kill()
            if "connection is lost" in text:
                offline.unlink()
                (study.home / "idle").unlink()

    heads, head = [], sweep.Head
    monkeypatch.setattr(sweep, "Head", lambda address: heads.append(head(address)) or heads[0])
    monkeypatch.setattr(sweep, "RETRY_SECONDS", 0)
    with pytest.raises(farm.FarmError, match="ended early: Ray was stopped"):
        sweep.run_on_cluster(load_spec(study.spec), study.out, study.cluster, Watcher(), retry_failed=False)
    assert len(said) == 2


def test_a_running_sweep_is_copied_and_one_that_finished_unwatched_is_only_fetched(study, monkeypatch):
    def follow():
        sweep.run_on_cluster(
            load_spec(study.spec), study.out, study.cluster, SweepProgress(), retry_failed=False
        )

    study.send_and_press_ctrl_c()
    [berth] = study.berths
    theirs = grid_run(berth / "run", final=False)
    Checkpoints(theirs.path).write("long", Checkpoint({}, [], np.zeros((1, 2)), b"", on_gpu=False))
    monkeypatch.setattr(sweep, "COPY_SECONDS", 0)
    monkeypatch.setattr(
        sweep, "time", Mock(monotonic=time.monotonic, sleep=Mock(side_effect=KeyboardInterrupt))
    )
    with pytest.raises(KeyboardInterrupt):
        follow()
    assert len(farm.leaderboard(study.out)) == 12 and study.berths and not Checkpoints(study.out).has("long")
    add_look(theirs, "t001", 1)
    (berth / "journal.json").write_text('{"outcome": "complete"}')
    (study.home / "idle").unlink()
    follow()
    assert looks_taken(RunFolder(study.out)) == 1 and not study.berths
    assert Checkpoints(study.out).has("long")


def test_a_local_run_that_has_changed_is_kept_and_the_clusters_goes_beside_it(study):
    study.send_and_press_ctrl_c()
    [berth] = study.berths
    theirs, ours = grid_run(berth / "run"), grid_run(study.out, pruned=[0])
    theirs, ours = (folder.committed(["status", "finished"]) for folder in (theirs, ours))
    with pytest.raises(farm.FarmError, match="has changed since it was sent"):
        study.stop()
    assert RunFolder(study.out).committed(["status", "finished"]) == ours
    assert RunFolder(study.out.with_name(f"{AWKWARD}-cluster-1")).committed(["status", "finished"]) == theirs


def test_a_mistake_or_a_stale_farm_is_reported_before_anything_is_sent(study, tmp_path, monkeypatch):
    def refused(message, **options):
        with pytest.raises(farm.FarmError, match=message):
            study.sweep(quiet=True, **options)
        assert not (study.home / FILES).exists() and not study.out.exists()

    refused("folds", overrides=["split.folds=50"])
    refused("not both", address="auto")
    (site := tmp_path / "site-packages").mkdir()
    (site / "only_here.py").write_text("def make(): ...")
    monkeypatch.syspath_prepend(site)
    refused("lacks only_here", overrides={"searches.frozen.space.classifier": "only_here:make"})
    monkeypatch.setattr(sys.modules["__main__"], "make", lambda: None, raising=False)
    refused("a module of its own", overrides={"searches.frozen.space.classifier": "__main__:make"})
    file = study.home / EDITION
    file.write_text(json.dumps(json.loads(file.read_text()) | {"api.py": "older"}))
    refused(r"differ in api\.py.* ray up")
    shutil.rmtree(study.home / ".farm")
    refused("farm does not run on the head.* ray up")
    (study.home.parent / "offline").touch()
    refused("cannot reach the head at nearby .*Network is unreachable")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--cluster", "absent.yaml"], "cannot read absent.yaml"), (["--stop"], "needs --cluster")],
)
def test_a_wrong_option_is_one_message(tmp_path, arguments, message):
    result = run_farm("sweep", "quickstart", *arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (1, "") and not list(tmp_path.iterdir())
    assert message in result.stderr and "Traceback" not in result.stderr


@pytest.mark.parametrize(("address", "cause"), [("127.0.0.1:{}", "refused"), ("ray://{}", "no HOST:PORT")])
def test_an_address_where_no_ray_listens_is_refused_at_once(tmp_path, address, cause):
    with socket.socket() as closed, pytest.raises(farm.FarmError, match=f"{cause}.* --cluster"):
        closed.bind(("127.0.0.1", 0))
        with ray_session(tmp_path / "ray.log", address.format(closed.getsockname()[1])):
            pass
