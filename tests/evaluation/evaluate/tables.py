"""Small tables whose counts are known, and a short way to evaluate them."""

import numpy as np

import genbound

ROLES = ("label", "prediction", "score", "grade", "loss", "baseline", "group", "cluster", "judge")


def evaluate(table, *claims, **fields):
    """A column that is named after a field has that role."""
    roles = {name: name for name in (*ROLES, "baseline_judge") if name in table}
    return genbound.evaluate(table, claims=list(claims), **roles | fields)


def answer(table, claim, **fields):
    return evaluate(table, claim, **fields).claims[0]


def by_name(result):
    return {row.caption: row for row in result.metrics}


def confusion(hits, misses, alarms, quiet, names=("fraud", "ok")):
    counts, (yes, no) = [hits, misses, alarms, quiet], names
    return {
        "label": np.repeat([yes, yes, no, no], counts),
        "prediction": np.repeat([yes, no, yes, no], counts),
    }


FRAUD = confusion(57, 23, 4, 916)
