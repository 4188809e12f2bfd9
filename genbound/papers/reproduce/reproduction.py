"""From the papers' claims to their verdicts, and the report of those."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any, get_args

from genbound.bounds.sweeps.table import SweepTable
from genbound.operations.catalogue import find_experiment
from genbound.papers.reproduce import projected_cmi, sparse_coding
from genbound.papers.reproduce.claims import Evidence, PaperClaim, Verdict
from genbound.papers.reproduce.commands import Output, run_all
from genbound.papers.reproduce.digits import FILES
from genbound.papers.reproduce.real_network import AttackedNetwork
from genbound.reports.display import template
from genbound.reports.report import picture
from genbound.results import Bound

PAPERS = (projected_cmi.PAPER, sparse_coding.PAPER)
CLAIMS = {claim.name: claim for paper in PAPERS for claim in paper.claims}
_NEEDS_PYTORCH = "It needs PyTorch: run `pip install torch`."


@dataclass(frozen=True)
class Finding:
    """What running one claim showed."""

    claim: PaperClaim
    evidence: Evidence | None = None
    # By request, what the command says of its answer.
    summaries: Mapping[str, str] = field(default_factory=dict)
    # Why there is no evidence, and whether that is because a request was refused.
    reason: str | None = None
    refused: bool = False

    @property
    def verdict(self) -> Verdict:
        return self.evidence.verdict if self.evidence else "skipped"

    def as_json(self) -> dict[str, Any]:
        claim, evidence = self.claim, self.evidence or Evidence([])
        return {
            "name": claim.name,
            "place": claim.place,
            "statement": claim.statement,
            "requests": list(claim.commands.values()),
            "verdict": self.verdict,
            "reason": self.reason,
            "checks": [check._asdict() for check in evidence.printed],
            "correction": claim.correction or None,
            "corrected_checks": [check._asdict() for check in evidence.corrected],
        }


def files_of(claims: Sequence[PaperClaim]) -> list[str]:
    """The files of digits that these claims read."""
    lines = " ".join(line for claim in claims for line in claim.requests)
    return [file for file in FILES if file in lines]


def _typed(line: str, output: Output) -> Any:
    (verb, name, *_), answer = line.split(), json.loads(output.json)
    if verb == "python":
        return AttackedNetwork.model_validate(answer)
    if verb == "run":
        return find_experiment(name).result.model_validate(answer["result"])
    return (SweepTable if verb == "sweep" else Bound).model_validate(answer)


def _judge(claim: PaperClaim, outputs: Mapping[str, Output]) -> Finding:
    for line in claim.requests:
        if error := outputs[line].error:
            name = next(word for word in line.split()[1:] if word != "-m")
            return Finding(claim, reason=f"`{name}` was refused: {error}", refused=True)
    answers = {line: _typed(line, outputs[line]) for line in claim.requests}
    summaries = {line: getattr(answer, "summary", "") for line, answer in answers.items()}
    return Finding(claim, claim.judge(*answers.values()), summaries)


def reproduce(
    claims: Sequence[PaperClaim],
    folder: Path,
    absent: Mapping[str, str],
    progress: Callable[[str], None],
) -> list[Finding]:
    """Runs and judges the claims, and gives `progress` a line of text as each request ends.

    `folder` holds the data. `absent` gives the reason for each file that it lacks.
    """
    reasons = {c.name: absent[file] for c in claims for file in files_of([c]) if file in absent}
    if find_spec("torch") is None:
        reasons |= {claim.name: _NEEDS_PYTORCH for claim in claims if claim.needs_pytorch}
    runnable = [claim for claim in claims if claim.name not in reasons]
    # The slowest requests are declared last, and must not be left until then.
    names = {line: claim.name for claim in runnable for line in claim.requests}
    progress(f"Requests to run: {len(names)}")
    outputs = {}
    for line, output in run_all(list(names)[::-1], folder):
        outputs[line] = output
        progress(f"Finished {len(outputs)} of {len(names)}, for {names[line]}")
    return [
        Finding(claim, reason=reasons[claim.name])
        if claim.name in reasons
        else _judge(claim, outputs)
        for claim in claims
    ]


def summary(findings: Sequence[Finding]) -> str:
    """How many claims got each verdict."""
    counts = Counter(finding.verdict for finding in findings)
    tally = ". ".join(f"{each.capitalize()}: {counts[each]}" for each in get_args(Verdict))
    left_out = len(CLAIMS) - len(findings)
    return f"{tally}. Not asked for: {left_out}." if left_out else f"{tally}."


def html(findings: Sequence[Finding], folder: Path) -> str:
    """The report, as one self-contained page."""
    by_name = {finding.claim.name: finding for finding in findings}
    papers = [(p, [by_name[c.name] for c in p.claims if c.name in by_name]) for p in PAPERS]
    origin = {
        file: f"{digits.name} ({digits.credit}), SHA-256 "
        + hashlib.sha256((folder / file).read_bytes()).hexdigest()
        for file, digits in FILES.items()
        if (folder / file).exists()
    }
    origin["digits"] = "scikit-learn's copy of the UCI handwritten digits (Alpaydin and Kaynak)"
    origin["computed"] = f"{datetime.now(UTC):%Y-%m-%d %H:%M %Z}"
    origin["report written by"] = f"genbound {metadata.version('genbound')}"
    return template("papers.html").render(
        title="The claims of two papers, run again",
        summary=summary(findings),
        papers=[(paper, found) for paper, found in papers if found],
        picture=picture,
        origin=origin,
    )
