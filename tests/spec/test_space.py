import itertools
import json
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from farm.search.sampling import Sampler
from farm.spec.grammar import parse_space
from farm.spec.space import count, find, points


def some(*values):
    return st.lists(st.sampled_from(values), min_size=1, unique=True)


CLASSIFIERS = st.fixed_dictionaries(
    {"knn": st.just({})},
    optional={
        "logistic": st.fixed_dictionaries({}, optional={"C": some(0.1, 1, 10), "pca": some("none", 8)}),
        "lightgbm": st.fixed_dictionaries({}, optional={"num_leaves": some(3, 7, 15)}),
    },
)
SPACES = st.fixed_dictionaries(
    {"backbone": some("a", "b"), "classifier": CLASSIFIERS},
    optional={"image_size": some(32, 64), "preprocess": some("none", "median", "clahe")},
)


def parse(given):
    return parse_space("features", given, (), Path())


@given(SPACES)
def test_a_space_has_as_many_distinct_points_as_its_lists_multiply_to(given):
    classifiers = sum(len(list(itertools.product(*own.values()))) for own in given["classifier"].values())
    others = len(list(itertools.product(*(value for value in given.values() if isinstance(value, list)))))
    distinct = {json.dumps(point, sort_keys=True) for point in points(parse(given))}
    assert count(parse(given)) == len(distinct) == classifiers * others


@given(SPACES, st.booleans())
def test_a_drawn_point_is_on_the_grid_and_is_found_again(given, at_random):
    space = parse(given)
    proposal = Sampler("random", space, seed=0, trials=1).ask(at_random=at_random)
    assert proposal.point in list(points(space))
    [(point, decisions)] = find(space, json.loads(json.dumps(proposal.point)))
    assert point == proposal.point
    assert {node.name: decision for node, decision in decisions} == proposal.ticket.params
