import dataclasses

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.making import Bench, write_spec


@pytest.mark.real_data
@pytest.mark.download
def test_on_busi_true_labels_are_learnt_and_shuffled_ones_are_not(real_data, tmp_path):
    space = {
        "backbone": "mobilenetv2_100.ra_in1k",
        "image_size": 128,
        "augmentation": {"mirror": {"views": 1}},
    }
    searches = {"one": {"model": "features", "space": space}}
    bench = Bench(write_spec(tmp_path, searches, real_data / "Dataset_BUSI_with_GT", split={"test": 0}))
    true = bench.task

    def auc(labels):
        bench.task = dataclasses.replace(true, labels=labels)
        return roc_auc_score(*bench.pooled(bench.trials[0]), multi_class="ovr")

    assert auc(true.labels) > 0.85
    shuffled = [auc(np.random.default_rng(seed).permutation(true.labels)) for seed in range(5)]
    print(f"AUC with shuffled labels: {np.round(shuffled, 3)}")
    assert np.mean(shuffled) == pytest.approx(0.5, abs=0.03)
