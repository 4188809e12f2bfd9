"""A small data set, a way to certify it, and the exact limit to compare with."""

import numpy as np
from scipy.optimize import brentq
from scipy.stats import binom

import genbound
from tests.sparse.samples import DIGITS, PIXELS

SOME = {"x": PIXELS[:400], "y": DIGITS[:400]}


def certify(data, rows=slice(None), **fields):
    return genbound.run("self-certify", train={name: data[name][rows] for name in "xy"}, **fields)


def exact(kept, n, delta):
    def excess(risk):
        return binom.logsf(kept, n, risk) + np.log(delta / (n * risk)) - binom.logpmf(kept, n, risk)

    return brentq(excess, kept / n + 1e-9, 1 - 1e-12)
