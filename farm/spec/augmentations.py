"""The table of augmentation policies. A policy is a set of strengths, and each can be changed."""

from dataclasses import replace

from farm.spec.parts import Parameter, Part, Value

NONE = "none"

_AFFINE = {
    "rotate": Parameter(0.0, "Largest rotation either way, in degrees", float, high=180),
    "hflip": Parameter(False, "Mirror half of the images left to right", bool),
    "vflip": Parameter(False, "Mirror half of the images top to bottom", bool),
    "shift": Parameter(0.0, "Largest shift, as a share of the side", float, high=1),
    "zoom": Parameter(0.0, "Largest change of scale; 0.2 is 0.8 to 1.2", float, high=1, below=True),
    "shear": Parameter(0.0, "Largest shear, in degrees", float, high=60),
}
TRANSFORMS = _AFFINE | {
    "elastic": Parameter(0.0, "Typical smooth displacement, as a share of the side", float, high=0.2),
    "blur": Parameter(0.0, "Largest Gaussian blur, as its deviation in pixels", float, high=10),
    "sharpen": Parameter(0.0, "Largest weight of an unsharp mask", float, high=5),
    "contrast": Parameter(0.0, "Largest change of contrast; 0.2 is 0.8 to 1.2", float, high=1),
    "brightness": Parameter(0.0, "Largest change of brightness; 0.2 is 0.8 to 1.2", float, high=1),
    "noise": Parameter(0.0, "Largest deviation of Gaussian noise, where white is 1", float, high=1),
}


def _policy(help: str, **strengths: Value) -> Part:
    parameters = {
        name: replace(row, default=strengths.get(name, row.default)) for name, row in TRANSFORMS.items()
    }
    return Part(help, parameters=parameters)


AUGMENTATIONS = {
    NONE: Part("No augmentation"),
    "flips": _policy("Both flips", hflip=True, vflip=True),
    "mirror": _policy("The left-right flip only", hflip=True),
    "ultrasound": _policy(
        "Keeps the probe at the top, since shadows fall away from it",
        rotate=10.0,
        hflip=True,
        shift=0.05,
        zoom=0.15,
        elastic=0.01,
        contrast=0.2,
        brightness=0.2,
        noise=0.02,
    ),
    "histology": _policy(
        "Tissue has no up", rotate=180.0, hflip=True, vflip=True, zoom=0.1, contrast=0.15, brightness=0.1
    ),
    "mammogram": _policy(
        "Mild, to keep fine detail", rotate=15.0, hflip=True, shift=0.05, zoom=0.1, contrast=0.1
    ),
    "affine": Part("The flips and affine transforms that you spell out", parameters=_AFFINE),
    "custom": _policy("Any transforms that you spell out"),
}

_VIEWS = {"views": Parameter(2, "Augmented views of each training image", int, low=1, high=50)}
VIEW_AUGMENTATIONS = {
    name: row if name == NONE else replace(row, parameters={**row.parameters, **_VIEWS})
    for name, row in AUGMENTATIONS.items()
}
