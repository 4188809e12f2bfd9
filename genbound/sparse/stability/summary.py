"""Words the findings of `sparse-stability`, a line for each."""

import numpy as np

from genbound.operations.operation import Part
from genbound.reports.quoting import quote, quote_confidence, quote_percent
from genbound.results import Bound, Condition
from genbound.sparse.mode import Mode, describe_zero_codes
from genbound.sparse.stability.held_out import HeldOutLimits
from genbound.sparse.stability.schema import RADII, Change, Matching

# Partners that are all this close are the same atoms, up to rounding.
_SAME_COSINE = 0.999
AFTER_SHORTENING = (
    "These sizes compare the dictionaries after `normalize` has shortened their long atoms, which "
    "can make a change larger. Give `second_dictionary` to have that size measured."
)


def describe_held_out(findings: Part, limits: HeldOutLimits, mode: Mode) -> list[str]:
    """The verdict on new samples, and then what it rests on."""
    bounds, count = limits.bounds, len(findings["moved"])
    verdict = f"at least {_percent(bounds['agreement'])} of new samples keep exactly their atoms"
    seen = f"{findings['same_atoms'].sum():,} kept their atoms"
    if "prediction_agreement" in bounds:
        verdict += f", and at least {_percent(bounds['prediction_agreement'])} their prediction"
        seen += f", and {count - findings['flipped'].sum():,} their prediction"
    confidence = quote_confidence(bounds["agreement"].confidence or 0.0)
    if limits.trained_on:
        lines = [
            "Nothing is certified for new samples, because a dictionary seems to have been learned "
            "from these ones: give samples that were held out.",
            f"Had they been held out, they would show that {verdict}.",
            f"Of these {count:,} samples, {seen}.",
        ]
    else:
        lines = [
            f"With {confidence} confidence, {verdict} under the second dictionary.",
            f"Of these {count:,} samples, which must be held out from training, {seen}.",
            f"On average, at least {_percent(bounds['overlap'])} of the atoms in either of a new "
            "sample's codes are in both.",
            *_describe_movement(bounds["movement_limit"], findings),
        ]
    if ambiguous := np.count_nonzero(~findings["unique"]):
        lines.append(f"{ambiguous:,} samples have no unique code, and count as changed.")
    zero_codes = describe_zero_codes(mode, np.mean(findings["sparsity"] == 0))
    return [*lines, *limits.repeats.sentences("samples"), *zero_codes]


def _percent(share: Bound) -> str:
    return quote_percent(share.number(), "lower")


def _describe_movement(limit: Bound, findings: Part) -> list[str]:
    if limit.value is None:
        return []
    share, distance = limit.terms["share"], quote(limit.value, "upper", 3)
    return [
        f"At least {share:.0%} of new codes move by {distance} or less;"
        f" the median code has length {np.median(findings['code_norm']):.3g}."
    ]


def describe_matching(matching: Matching, min_cosine: float) -> str:
    """What `match_atoms` found."""
    text = f"{matching.paired_count:,} atoms were paired, at a cosine of {min_cosine:g} or more"
    if not matching.unmatched and not matching.unmatched_second:
        return f"All {text}."
    return (
        f"{text}; {len(matching.unmatched):,} of the first dictionary and "
        f"{len(matching.unmatched_second):,} of the second have no partner."
    )


def describe_overlooked(matching: Matching) -> str:
    """What `match_atoms` would find, for a request without it."""
    if matching.cosines.dense().min() >= _SAME_COSINE:
        found = "The second dictionary holds the same atoms in another order, or with other signs."
    else:
        found = (
            f"The second dictionary seems to be in another order: {matching.paired_count:,} of "
            f"the {matching.partners.shape[0]:,} atoms have a close partner somewhere in it."
        )
    return f"{found} These figures compare row with row; set `match_atoms` to pair the atoms first."


def describe_radii(findings: Part, change: Change | None, theorems: list[Condition]) -> list[str]:
    """What holds under every change of a given size. `theorems` is what Theorems 1 and 2 need."""
    median = {
        name: quote(np.median(findings[name]), "lower", 3) for name in RADII if name in findings
    }
    lines = [] if change is None else _describe_worst_case(change, len(findings["radius"]))
    lines.append(
        f"At the median, a code of {np.median(findings['sparsity']):g} atoms stays within a set of "
        f"{np.median(findings['allowed_count']):g} under any change up to {median['radius']}, and "
        f"takes up no new atom up to {median['support_radius']}."
    )
    if "prediction_radius" in median:
        lines.append(f"The median prediction cannot flip up to {median['prediction_radius']}.")
    if change is None or change.agreement is None:
        lines.append(_describe_theorems(median["published_radius"], theorems))
    if len(bare := np.flatnonzero(findings["radius"] == 0)):
        lines.append(
            f"{len(bare):,} samples, from row {bare[0]}, have no radius: the atoms in or at the "
            "edge of their codes are dependent or too many; remove duplicate atoms, raise "
            "`spare_atoms` or `l1`, or set `l2`."
        )
    return lines


def _describe_worst_case(change: Change, count: int) -> list[str]:
    if change.distance is None:
        return []
    text = (
        f"Under the worst change of size {quote(change.distance, 'lower', 3)}, "
        f"{change.certified_count:,} of these {count:,} codes provably stay on their allowed atoms"
    )
    if change.cannot_flip_count is not None:
        text += f", and {change.cannot_flip_count:,} predictions cannot flip"
    return [f"{text}."]


def _describe_theorems(median_radius: str, conditions: list[Condition]) -> str:
    if failed := [each.statement for each in conditions if not each.holds]:
        return f"Mehta and Gray's radii are 0, since they apply only if {' and '.join(failed)}."
    return f"Mehta and Gray's Theorem 1 allows a change of {median_radius} at the median."
