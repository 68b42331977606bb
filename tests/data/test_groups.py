import numpy as np

from farm.data.groups import class_counts


def test_each_group_has_a_row_of_class_counts():
    counts, rows = class_counts(np.array([7, 2, 7, 7]), np.array([0, 1, 1, 0]), 3)
    assert (counts.tolist(), rows.tolist()) == ([[0, 1, 0], [2, 1, 0]], [1, 0, 1, 1])
