"""The table of preprocessing steps. A step takes one uint8 image and returns one."""

from farm.spec.parts import Parameter, Part

STEPS = {
    "median": Part(
        "Median filter, against speckle",
        "farm.data.preprocess:median",
        {"size": Parameter(3, "Side of the window, in pixels", int, low=3, high=31, odd=True)},
    ),
    "gaussian": Part(
        "Gaussian filter",
        "farm.data.preprocess:gaussian",
        {"sigma": Parameter(1.0, "Standard deviation, in pixels", float, above=True, high=20)},
    ),
    "clahe": Part(
        "Contrast-limited adaptive histogram equalisation",
        "farm.data.preprocess:clahe",
        {
            "clip": Parameter(2.0, "Contrast limit", float, above=True),
            "tiles": Parameter(8, "Tiles along each side", int, low=1, high=64),
        },
    ),
    "crop_breast": Part(
        "Crop a mammogram to the breast",
        "farm.data.breast:crop_breast",
        {"margin": Parameter(0.02, "Room left around it, as a share of its length", float, high=1)},
    ),
    "remove_labels": Part(
        "Blacken the labels, tape and film edges outside the breast", "farm.data.breast:remove_labels"
    ),
}
