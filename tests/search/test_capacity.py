from unittest.mock import Mock

import pytest

from farm import FarmError
from farm.search import nodes
from farm.search.capacity import Capacity, Node, gpu_share
from tests.making import Bench, write_spec

HEAD = Node(cpus=2, gpus=0, memory=2**33)


def launched(cap, **kinds):
    kinds = {"head": {"resources": {"CPU": 2}, "max_workers": 0}} | kinds
    return {"available_node_types": kinds, "head_node_type": "head", "max_workers": cap}


def test_cores_gpus_and_memory_each_limit_the_trials_on_a_node():
    assert [Node(16, 2, 2**37).slots(gpu) for gpu in (0, 1, 0.5, 0.3, 0.1)] == [16, 2, 4, 6, 16]
    assert Node(12, 0, 5 * 2**30).slots(0) == 3 and Node(12, 0, None).slots(1) == 0


@pytest.mark.parametrize(("kind", "gpus"), [("M1", 0), ("M4-Pro", 0), ("A10G", 1), ("M60", 1)])
def test_apples_gpu_is_not_counted(kind, gpus):
    assert Node.of({"CPU": 8.0, "GPU": 1.0, f"accelerator_type:{kind}": 1.0}).gpus == gpus


def test_a_sweep_is_sized_to_the_nodes_that_the_autoscaler_may_add():
    cpu, gpu = ({"resources": each, "max_workers": 3} for each in ({"CPU": 8}, {"CPU": 4, "GPU": 1}))
    capacity = Capacity.of([HEAD], launched(4, cpu=cpu, gpu=gpu))
    assert (capacity.gpus, capacity.slots(0.25), capacity.slots_up(0.25)) == (3, 12, 0)
    assert capacity.slots(0) == 2 + 3 * 4 + 8
    assert not Capacity.of([HEAD], launched(0, gpu=gpu)).gpus


def test_a_labs_first_worker_is_awaited_because_only_it_can_say_what_it_has():
    kind = {"resources": {}, "min_workers": 2, "max_workers": 2}
    lab = {"available_node_types": {"node": kind}, "head_node_type": "node", "max_workers": 2}
    assert Capacity.of([HEAD], lab).unseen_workers and not Capacity.of([HEAD], {}).unseen_workers
    joined = Capacity.of([HEAD, Node(8, 1, None)], lab)
    assert not joined.unseen_workers and joined.slots(0.5) == 2


def test_small_networks_share_a_gpu_and_a_share_that_no_node_has_is_refused(
    tmp_path, images, space, monkeypatch
):
    searches = {
        "frozen": {"model": "features", "space": space},
        "vanilla": {"model": "vanilla"},
        "tuned": {"model": "finetune", "space": space},
        "asked": {"model": "vanilla", "gpu": 0.1},
    }
    bench = Bench(write_spec(tmp_path, searches, images))

    def shares(gpus):
        return (gpu_share(search, bench.resolver.backbones, gpus=gpus) for search in bench.spec.searches)

    assert list(shares(True)) == [0, 0.25, 0.5, 0.1]
    monkeypatch.setattr("farm.search.capacity.SMALL_WEIGHTS", 1000)
    assert list(shares(True)) == [0, 0.25, 1, 0.1]
    without = shares(False)
    assert [next(without) for _ in range(3)] == [0, 0, 0]
    with pytest.raises(FarmError, match=r"searches\.asked\.gpu: no node has a GPU"):
        next(without)


@pytest.mark.parametrize(("device", "notes"), [("cpu", 1), ("cuda", 0)])
def test_a_gpu_that_torch_cannot_use_is_pointed_out(monkeypatch, device, notes):
    ray = Mock(get=list, wait=lambda tasks, timeout: (tasks, []))
    ray.remote.return_value = lambda function: Mock(remote=function)
    ray.nodes.return_value = [{"Alive": True, "Resources": {"CPU": 1, "GPU": 1}}]
    monkeypatch.setattr(nodes, "ray", ray)
    monkeypatch.setattr(nodes, "collect_rarely", lambda: None)
    monkeypatch.setattr("farm.training.device.current_device", lambda: Mock(type=device))
    monkeypatch.setattr("farm.training.device.describe_hardware", lambda: "hardware")
    progress = Mock()
    assert nodes.Nodes(progress, joined=False).hardware() == "hardware"
    assert progress.note.call_count == notes
