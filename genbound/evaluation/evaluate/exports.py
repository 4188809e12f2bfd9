"""An evaluation in the forms that other tools read: flat figures, Markdown and JUnit XML."""

import re
from collections.abc import Iterable
from urllib.parse import quote as percent_encoded
from xml.etree import ElementTree

from genbound.evaluation.evaluate.claims import Subject
from genbound.evaluation.evaluate.result import ClaimAnswer, EvaluateResult, MetricInterval
from genbound.reports.quoting import printable, quote

# A comment on a pull request holds 65,536 characters, and nobody reads more rows than these.
_MAX_MARKDOWN_INTERVALS = 60


def flat_figures(result: EvaluateResult) -> dict[str, float]:
    """The result's numbers by name. Limits that are not certified are left out."""
    figures: dict[str, float | None] = {"n": result.n, "clusters": result.clusters}
    figures |= {"passed": result.passed}
    for row in result.metrics:
        figures[f"{_path(row)}/estimate"] = row.estimate
        if row.status == "certified":
            figures |= {f"{_path(row)}/low": row.low, f"{_path(row)}/high": row.high}
    for claim in result.claims:
        side = "at_most" if claim.at_least is None else "at_least"
        path = f"claims/{_path(claim)}/{side}_{claim.target!r}".replace("+", "")
        limit = claim.bound.value if claim.bound.status == "certified" else None
        figures |= {f"{path}/holds": claim.verdict == "holds", f"{path}/limit": limit}
    figures |= {f"measured/{name}": value for name, value in result.measured.items()}
    return {name: float(value) for name, value in figures.items() if value is not None}


def _path(subject: Subject) -> str:
    details = [each for each in (subject.class_, subject.quantile, subject.k) if each is not None]
    group = [] if subject.group is None else ["in", subject.group]
    return "/".join(_path_part(str(each)) for each in [subject.metric, *details, *group])


def _path_part(name: str) -> str:
    """MLflow refuses most punctuation in a name, so `<=50K` becomes `_3C_3D50K`."""
    escaped = re.sub(r"[^\w. -]", lambda sign: percent_encoded(sign[0], safe=""), name).replace(
        "%", "_"
    )
    return re.sub(r"^\.|^$", "_2E", escaped.replace("~", "_7E"))


def as_markdown(result: EvaluateResult) -> str:
    """The summary, a table of the claims, and one of the intervals over all rows."""
    verdict, *lines = map(_markdown_text, result.summary.splitlines())
    parts = [f"**{verdict}**", "\n".join(f"- {line}" for line in lines)]
    if result.claims:
        rows = ([claim.text, claim.verdict, *_interval_cells(claim)] for claim in result.claims)
        parts.append(_markdown_table(["Claim", "Verdict", "Measured", "Low", "High"], rows))
    overall = [row for row in result.metrics if row.group is None]
    shown = sorted(overall, key=lambda row: row.class_ is not None)[:_MAX_MARKDOWN_INTERVALS]
    rows = ([row.caption, row.status, *_interval_cells(row)] for row in shown)
    parts.append(_markdown_table(["Metric", "Status", "Measured", "Low", "High"], rows))
    if more := len(result.metrics) - len(shown):
        parts.append(f"The report has {more:,} more intervals.")
    return "\n\n".join(filter(None, parts)) + "\n"


def _interval_cells(row: MetricInterval | ClaimAnswer) -> list[str]:
    return [
        "" if row.estimate is None else f"{row.estimate:.4g}",
        "" if row.low is None else quote(row.low, "lower"),
        "" if row.high is None else quote(row.high, "upper"),
    ]


def _markdown_table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *([*map(_markdown_text, row)] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _markdown_text(text: str) -> str:
    """A class's name stays text: it makes no link, tag, mention or new cell."""
    escaped = re.sub(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))
    # GitHub links these even where they are escaped, unless a word joiner parts them.
    return re.sub(r"(?i)@|\\#|:(?=//)|www(?=\.)", "\\g<0>\u2060", escaped)


def as_junit(result: EvaluateResult) -> str:
    """One test suite with a test for each claim. An undecided claim is a failure too."""
    failed = sum(claim.verdict != "holds" for claim in result.claims)
    counts = {"tests": str(len(result.claims)), "failures": str(failed), "errors": "0"}
    suites = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(suites, "testsuite", counts, name="genbound evaluate")
    for claim in result.claims:
        name, words = printable(claim.text), printable(claim.summary)
        case = ElementTree.SubElement(suite, "testcase", classname="genbound.evaluate", name=name)
        if claim.verdict != "holds":
            ElementTree.SubElement(case, "failure", type=claim.verdict, message=words).text = words
        ElementTree.SubElement(case, "system-out").text = words
    summary = "\n".join(map(printable, result.summary.splitlines()))
    ElementTree.SubElement(suite, "system-out").text = summary
    ElementTree.indent(suites)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(suites, "unicode")}\n'
