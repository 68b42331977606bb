import pytest
from pydantic import ValidationError

from farm.spec.data import LAYOUTS, DataSpec, SplitSpec


@pytest.mark.parametrize(
    ("section", "settings", "words"),
    [
        (DataSpec, {"layout": "folder"}, "Did you mean 'folders'"),
        (DataSpec, {"crop": True}, "no effect with layout folders"),
        (DataSpec, {"layout": "idc", "count": 50}, "It is for phantoms"),
        (DataSpec, {"seed": 1}, "split.seed"),
        (DataSpec, {"layout": "phantoms", "path": "images"}, "generated, not read"),
        (DataSpec, {"layout": "table"}, "needs the table's file"),
        (DataSpec, {"layout": "table", "table": "a.csv", "columns": {"label": ["a", "b"]}}, "multi-label"),
        (DataSpec, {"classes": "benign"}, "at least two"),
        (DataSpec, {"classes": {"a": ["x", "y"], "b": "x"}}, "'x' is named twice"),
        (DataSpec, {"subsample": {"total": 5, "per_class": 2}}, "either total or per_class"),
        (DataSpec, {"patient": "P\\d+"}, "one pair of brackets"),
        (DataSpec, {"levels": [4095, 0]}, "a higher one for white"),
        (DataSpec, {"table": "a.csv", "encoding": "russian"}, "unknown encoding"),
        (DataSpec, {"table": "a.csv", "columns": {"patient": "a", "group": "b"}}, "Keep one"),
        (DataSpec, {"kaggle": "https://kaggle.com/a"}, "not a Kaggle handle"),
        (SplitSpec, {"folds": 5, "validation": 0.1}, "no effect with 5 folds"),
        (SplitSpec, {"folds": 1, "validation": 0.5, "test": 0.5}, "nothing to train on"),
    ],
)
def test_a_mistake_is_refused_with_its_cure(section, settings, words):
    with pytest.raises(ValidationError, match=words):
        section.model_validate(settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"classes": [0, 1], "positive": 1, "subsample": 100},
        {"classes": {"ill": 2, "well": [0, 1]}, "where": {"magnification": 40}},
        {"layout": "table", "table": "labels.csv", "columns": {"image": "file"}},
    ],
)
def test_a_saved_section_means_the_same_from_another_folder(tmp_path, settings):
    (tmp_path / "labels.csv").touch()
    section = DataSpec.model_validate(settings, context={"folder": tmp_path})
    assert DataSpec.model_validate(section.model_dump(mode="json", exclude_defaults=True)) == section
    assert section.table in (None, tmp_path / "labels.csv")


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=list(LAYOUTS))
def test_every_layout_has_a_reader_and_real_settings(layout):
    assert callable(layout.load())
    assert set(layout.settings) <= set(DataSpec.model_fields)


@pytest.mark.parametrize(
    ("section", "natural", "full"),
    [
        (DataSpec, {"positive": True}, {"positive": "True"}),
        (DataSpec, {"exclude": "*_old.png"}, {"exclude": ["*_old.png"]}),
        (
            DataSpec,
            {"table": "a.csv", "columns": {"patient": "who"}},
            {"layout": "table", "table": "a.csv", "columns": {"group": "who"}},
        ),
        (SplitSpec, {"validation": 0.2}, {"folds": 1, "validation": 0.2}),
    ],
)
def test_a_natural_spelling_means_the_full_one_and_survives_saving(section, natural, full):
    saved = section.model_validate(natural).model_dump(mode="json", exclude_defaults=True)
    assert saved == full
    assert section.model_validate(saved) == section.model_validate(natural)


def test_a_bare_path_starts_from_the_spec(tmp_path):
    assert DataSpec.model_validate("images/", context={"folder": tmp_path}).path == tmp_path / "images"
