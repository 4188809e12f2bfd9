import numpy as np
import pytest

from genbound.data.array_info import describe
from genbound.data.classes import class_counts, class_indices, find_classes
from tests.refusals import refused


@pytest.mark.parametrize("labels", [[10, 9, 10], [10.0, 9.0, 10.0], ["10", "9", "10"]])
@pytest.mark.parametrize("classes", [[7, 10], [7.0, 10.0], ["7", "10"]])
def test_a_whole_number_names_one_class_however_it_is_written(labels, classes):
    assert class_indices(np.array(labels), classes).tolist() == [1, -1, 1]


def test_text_names_the_number_that_it_spells_but_only_an_equal_text():
    assert class_indices(np.array([0, 1]), ["True"]).tolist() == [-1, 0]
    assert class_indices(np.array(["1.0", "false"]), [0, 1]).tolist() == [1, 0]
    assert class_indices(np.array(["A", "a", "07"]), ["a", "7"]).tolist() == [-1, 0, -1]


def test_a_fraction_is_not_rounded_into_a_class():
    assert class_indices(np.array([1.5, 1.0]), [1, 2]).tolist() == [-1, 0]
    with refused("wrong_type", "y"):
        class_counts(describe(np.array([1.5, 1.0])), "y")


def test_metadata_and_values_give_the_same_order():
    labels = np.array([10.0, 9.0, -1.0, 10.0])
    classes, places = find_classes(labels)
    assert classes.dtype.kind == "i"
    assert places.tolist() == [2, 1, 0, 2]
    assert list(class_counts(describe(labels), "y").items()) == [(-1, 1), (9, 1), (10, 2)]
