"""Problems that are full of ties, and a test of uniqueness by linear programming."""

import numpy as np
from hypothesis import strategies as st
from scipy.optimize import linprog


def has_other_optima(dictionary, code, l1, positive=False):
    """By linear programs: can the code move while the fit and the penalty stay?"""
    count = len(dictionary)
    same = {"A_eq": np.hstack([dictionary.T, -dictionary.T]), "b_eq": code @ dictionary}
    same |= {"A_ub": [np.r_[l1, l1]], "b_ub": [l1 @ abs(code) + 1e-10]}
    same["bounds"] = [(0, 1e3)] * count + [(0, 0 if positive else 1e3)] * count
    # No move is orthogonal to a random direction.
    direction = np.random.default_rng(0).uniform(1, 2, count) * (-1) ** np.arange(count)
    both = np.r_[direction, -direction]
    return -linprog(-both, **same).fun - linprog(both, **same).fun > 1e-5


@st.composite
def tie_rich(draw, rows):
    dimension, atoms = draw(st.integers(1, 5)), draw(st.integers(1, 9))
    # One draw for all entries, which is several times as fast as one for each.
    size, kinds = (rows + atoms) * dimension, draw(st.integers(2, 4))
    chosen = np.frombuffer(draw(st.binary(min_size=size, max_size=size)), np.uint8)
    entries = np.array([0.0, 1.0, -1.0, 0.5])[chosen % kinds].reshape(-1, dimension)
    return entries[:rows], entries[rows:], draw(st.sampled_from([0.01, 0.1, 0.25, 0.5, 1.0]))
