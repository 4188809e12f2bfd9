"""Quantities measured on held-out rows, each with a finite-sample confidence limit on either side.

Where rows come in clusters, the cluster is the independent unit. docs/derivations/held-out.md has
the argument behind each limit.
"""

from genbound.evaluation.measures.auc import auc_of
from genbound.evaluation.measures.class_means import ClassMean, mean_f1
from genbound.evaluation.measures.deals import RANDOM_DEAL
from genbound.evaluation.measures.derived import F1, AtPrevalence, Average, Complement, Quantile
from genbound.evaluation.measures.groups import Extreme, Gap
from genbound.evaluation.measures.judge import judged_mean, unlike_the_rest
from genbound.evaluation.measures.means import (
    Mean,
    Proportion,
    cluster_means,
    mean_of,
    pass_at,
    share_of_first,
)
from genbound.evaluation.measures.measure import (
    OPPOSITE,
    POWER,
    UNIT,
    Measure,
    Range,
    about,
    furthest,
    meets,
    outward,
)

__all__ = [
    "F1",
    "OPPOSITE",
    "POWER",
    "RANDOM_DEAL",
    "UNIT",
    "AtPrevalence",
    "Average",
    "ClassMean",
    "Complement",
    "Extreme",
    "Gap",
    "Mean",
    "Measure",
    "Proportion",
    "Quantile",
    "Range",
    "about",
    "auc_of",
    "cluster_means",
    "furthest",
    "judged_mean",
    "mean_f1",
    "mean_of",
    "meets",
    "outward",
    "pass_at",
    "share_of_first",
    "unlike_the_rest",
]
