import copy

import pytest
import timm
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from farm.cache import Cache
from farm.errors import FarmError
from farm.models.backbones import build_blank, load_backbone, module_stages
from farm.models.catalog import Weights, as_safetensors, describe, pretrained_weights
from farm.models.finetuned import ATTENTION, Finetuned
from farm.models.folding import compact, foldable_pairs
from tests.making import save_weights

FAMILIES = ["test_resnet", "test_efficientnet", "test_convnext", "test_vit", "test_nfnet", "test_mambaout"]


@pytest.fixture(scope="module", params=FAMILIES)
def loaded(request, tmp_path_factory):
    file = save_weights(request.param, tmp_path_factory.mktemp("weights") / "model.safetensors")
    backbone = describe(request.param, None, Cache.default())
    return backbone, file, load_backbone(backbone, file)


def test_a_loaded_and_folded_backbone_gives_timms_features(loaded):
    backbone, file, model = loaded
    reference = timm.create_model(backbone.name, checkpoint_path=file).eval()
    images = torch.randn(2, 3, backbone.size, backbone.size)
    model = copy.deepcopy(model)
    compact(model, foldable_pairs(model, backbone.size), dict(model.named_modules()), torch.float32)
    expected = reference.forward_head(reference.forward_features(images), pre_logits=True)
    torch.testing.assert_close(model(images), expected, atol=1e-4, rtol=1e-3)
    assert not any(isinstance(module, nn.BatchNorm2d) for module in model.modules())


@pytest.mark.parametrize("head", ["pool", "flatten"])
@pytest.mark.parametrize("attention", ATTENTION)
def test_every_head_fits_every_family_and_reaches_its_attention(loaded, attention, head):
    backbone, _, model = loaded
    network = Finetuned(model, size=backbone.size, classes=3, attention=attention, head=head, dense=[16, 8])
    logits = network(torch.randn(2, 3, backbone.size, backbone.size))
    logits.sum().backward()
    assert logits.shape == (2, 3)
    assert all(parameter.grad is not None for parameter in network.attention.parameters())


def test_a_convolution_whose_output_is_also_used_elsewhere_is_not_folded():
    class Shortcut(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.norm = nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)
            self.norm.running_var.fill_(9)

        def forward(self, images):
            maps = self.conv(images)
            return self.norm(maps) + maps

    assert foldable_pairs(Shortcut().eval(), 8) == []


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("resnet18", {"conv1": 0, "layer1.0.conv1": 1, "layer3.1.bn2": 3, "layer4.0.conv1": 4}),
        ("mobilenetv2_100", {"conv_stem": 0, "blocks.4.2.bn3": 3, "blocks.5.0.conv_pw": 4, "conv_head": 4}),
        ("vgg16", {"features.2": 0, "features.21": 3, "features.24": 4, "pre_logits.fc2": 4}),
    ],
)
def test_stages_are_those_that_the_architectures_papers_name(name, expected):
    stages = module_stages(build_blank(name, None))
    assert {module: stages[module] for module in expected} == expected


def test_weights_that_leave_a_layer_out_are_refused(weights, tmp_path):
    state = {name: tensor for name, tensor in load_file(weights).items() if not name.startswith("layer2.")}
    save_file(state, tmp_path / "partial.safetensors")
    with pytest.raises(FarmError, match=r"does not fit test_resnet.*layer2"):
        load_backbone(describe("test_resnet", None, Cache.default()), tmp_path / "partial.safetensors")


def test_a_pytorch_checkpoint_loads_and_is_kept_without_pickle(weights, tmp_path):
    state = load_file(weights)
    torch.save(
        {"state_dict": {f"module.{name}": tensor for name, tensor in state.items()}}, tmp_path / "mine.pth"
    )
    backbone = describe("test_resnet", None, Cache.default())
    for file in (tmp_path / "mine.pth", as_safetensors(Weights.of(tmp_path / "mine.pth"), Cache.default())):
        assert torch.equal(
            load_backbone(backbone, file).layer1[0].conv1.weight, state["layer1.0.conv1.weight"]
        )


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [
        ("resnet50.tv_in1", None, "Did you mean 'resnet50.tv_in1k'"),
        ("mobilenet_v2_100", None, "Did you mean 'mobilenetv2_100'"),
        ("inception_v3.tv_in1k", 50, "cannot take 50 px"),
        ("mine.safetensors", None, "needs its architecture"),
    ],
)
def test_a_backbone_that_cannot_run_is_refused(name, size, message):
    with pytest.raises(FarmError, match=message):
        describe(name, size, Cache.default())


def test_weights_that_cannot_be_had_are_an_error(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(FarmError, match=r"cannot download the weights of test_resnet.*weights: FILE"):
        pretrained_weights(describe("test_resnet", None, Cache.default()))


def test_a_finetuned_vgg_counts_only_the_layers_that_it_runs():
    network = Finetuned(build_blank("vgg16", None), size=32, classes=2)
    assert network.parameter_count == 14_714_688 + 512 * 2 + 2  # Keras's count without the top, and the head
