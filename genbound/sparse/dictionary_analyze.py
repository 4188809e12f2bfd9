"""`dictionary-analyze`: the sparsity, margins, coherence and incoherence of a dictionary."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from genbound.bounds.theory.inputs import SPARSE_PAPER
from genbound.fields import Count, Positive
from genbound.numerics.monte_carlo import join
from genbound.operations.operation import Cost, Experiment, Part, Progress, Sharded, no_progress
from genbound.reports.quoting import quote
from genbound.results import Condition, Plot, Result, Series
from genbound.sparse.analysis.bracket import Incoherence, bracket_bytes, bracket_seconds
from genbound.sparse.model import SMALL_EXAMPLE, CodingRequest, check_unit_ball


class DictionaryAnalyzeRequest(CodingRequest):
    """A dictionary, and the samples on which to measure its codes."""

    sparsity: Count | None = Field(
        None, description="The s at which to bracket μ_s; by default the most atoms in one code."
    )
    effort: Annotated[Positive, Field(le=1000)] = Field(
        1.0, description="Scales the work spent on narrowing the bracket; 1 is a few seconds."
    )


class DictionaryAnalyzeResult(Result):
    """What the learning bounds need to know of a dictionary and its codes."""

    sparsity: int = Field(description="The most atoms in one code.")
    mean_sparsity: float = Field(description="The mean number of atoms in a code.")
    sparsity_counts: list[int] = Field(description="Entry s: how many codes have s atoms.")
    status: Literal["certified", "not_applicable"] = Field(
        "certified", description="Of the margins, which are null if a condition fails."
    )
    conditions: list[Condition] = Field([], description="What the margins need.")
    margins: list[float] | None = Field(
        description="Entry s, from 0 to atoms − 1: the s-margin, the least over the samples of the "
        "(s+1)-th smallest λ − |⟨atom, residual⟩|. It is rounded down past the solver's error."
    )
    limiting_samples: list[int] | None = Field(
        description="Entry s: the row that sets `margins[s]`."
    )
    usage: list[int] = Field(description="For each atom, how many codes hold it.")
    coherence: float | None = Field(description="The largest |cosine| between two atoms.")
    coherent_pair: list[int] | None = Field(description="Those two atoms, counted from 0.")
    incoherence: Incoherence = Field(description="The bracket on μ_s.")

    def plots(self) -> dict[str, Plot]:
        sizes = {"sparsity": _curve("Sizes of the codes", "atoms", "codes", self.sparsity_counts)}
        if self.margins is None:
            return sizes
        return {"margins": _curve("The s-margin", "s", "margin", self.margins)} | sizes


def _curve(title: str, x_label: str, y_label: str, values: Sequence[float]) -> Plot:
    series = Series(label=y_label, x=[*range(len(values))], y=[*values])
    return Plot(title=title, x_label=x_label, y_label=y_label, series=[series])


def check(request: DictionaryAnalyzeRequest) -> None:
    """Refuse rows outside the unit ball: the learning bounds could not take their figures."""
    outline = request.outline()
    cure = "set `normalize` to true, which changes the codes"
    if request.model is not None:
        cure = "use `sparse-stability`, which takes any norm"
    if not outline.normalize:
        check_unit_ball(request.samples, "samples", cure)
    if not request.shortens_atoms:
        field = "dictionary" if request.model is None else "model.dictionary"
        check_unit_ball(outline.dictionary, field, cure)


def plan(request: DictionaryAnalyzeRequest) -> Sequence[range | int]:
    """Runs of rows, after the s of the bracket if that is known before the samples are encoded."""
    work = request.workload()
    rows = work.shards(request.samples.shape[0], 2 * work.row_seconds)
    return rows if request.sparsity is None else [request.sparsity, *rows]


def cost(request: DictionaryAnalyzeRequest) -> Cost:
    """That of encoding and measuring every row, and of the bracket."""
    work = request.workload()
    size = int(min(request.sparsity or 2 * work.support, work.atoms, work.dimension))
    codes = work.cost(request.samples.info, 2 * work.row_seconds)
    return Cost(
        codes.core_seconds + bracket_seconds(work.atoms, size, request.effort),
        codes.peak_bytes + bracket_bytes(work.atoms, size),
    )


def run_shard(request: DictionaryAnalyzeRequest, shard: range | int, progress: Progress) -> Part:
    """The tally of a run of rows, or the bracket for one s."""
    if isinstance(shard, range):
        return _tally(request, shard, progress)
    return {"bracket": np.array([_bracket(request, shard, progress).model_dump_json()])}


def _bracket(request: DictionaryAnalyzeRequest, size: int, progress: Progress) -> Incoherence:
    from genbound.sparse.analysis.incoherence import bracket_incoherence

    return bracket_incoherence(request.load_model().dictionary, size, request.effort, progress)


def _tally(request: DictionaryAnalyzeRequest, rows: range, progress: Progress) -> Part:
    from genbound.sparse.analysis.gram import Gram
    from genbound.sparse.analysis.margins import assess, row_blocks, sample_margins
    from genbound.sparse.solver.encoder import Encoder

    model = request.load_model()
    gram, encoder = Gram.of(model.dictionary), Encoder(model.dictionary, **model.mode.arguments())
    atoms, plain = len(model.dictionary), request.is_plain().holds
    blocks: list[Part] = []
    for block in row_blocks(rows, gram.atoms):
        samples, mask = request.rows(block), request.mask_rows(block)
        codes = encoder.encode(samples, mask=mask, first_row=block.start).codes
        margins = np.zeros((1, atoms))
        if plain:
            margins = sample_margins(assess(samples, gram, model.l1, model.l2, codes))
        tally = {
            "margins": margins.min(axis=0),
            "rows": margins.argmin(axis=0) + block.start,
            "usage": np.bincount(codes.indices, minlength=atoms),
            "sizes": np.bincount(np.diff(codes.indptr), minlength=atoms + 1),
        }
        blocks = [_pool([*blocks, {name: row[None] for name, row in tally.items()}])]
        progress((block.stop - rows.start) / len(rows))
    return blocks[0]


def _pool(tallies: Sequence[Part]) -> Part:
    """One tally for the samples of all. Each array in a tally has a single row."""
    whole = join(tallies)
    least = whole["margins"].argmin(axis=0, keepdims=True)
    pooled = {name: np.take_along_axis(whole[name], least, 0) for name in ("margins", "rows")}
    return pooled | {name: whole[name].sum(axis=0, keepdims=True) for name in ("usage", "sizes")}


def merge(request: DictionaryAnalyzeRequest, parts: Sequence[Part]) -> DictionaryAnalyzeResult:
    """The result. If s was not given, the bracket is found here, once the codes are known."""
    from genbound.sparse.analysis.incoherence import coherence

    pooled = _pool([part for part in parts if "margins" in part])
    tally = {name: row[0] for name, row in pooled.items()}
    counts = np.trim_zeros(tally["sizes"], "b")
    sparsity = len(counts) - 1
    if request.sparsity is None:
        bracket = _bracket(request, max(sparsity, 1), no_progress)
    else:
        bracket = Incoherence.model_validate_json(str(parts[0]["bracket"][0]))
    cosine, pair = coherence(request.load_model().dictionary) or (None, None)
    plain = request.is_plain()
    return DictionaryAnalyzeResult(
        summary=f"{_describe_codes(sparsity, tally, plain.holds)} {_describe_bracket(bracket)}",
        status="certified" if plain.holds else "not_applicable",
        conditions=[plain.condition],
        sparsity=sparsity,
        mean_sparsity=float(np.average(np.arange(len(counts)), weights=counts)),
        sparsity_counts=counts.tolist(),
        margins=tally["margins"].tolist() if plain.holds else None,
        limiting_samples=tally["rows"].tolist() if plain.holds else None,
        usage=tally["usage"].tolist(),
        coherence=cosine,
        coherent_pair=pair,
        incoherence=bracket,
    )


def _describe_codes(sparsity: int, tally: Part, plain: bool) -> str:
    text = f"No code has more than {sparsity} of the {len(tally['usage'])} atoms"
    if unused := np.count_nonzero(tally["usage"] == 0):
        text += f", and {unused} are in none"
    if not plain:
        return f"{text}. Margins do not apply to codes of this mode."
    positive = np.flatnonzero(tally["margins"])
    if not len(positive):
        return f"{text}. No margin is provably positive."
    first = positive[0]
    margin = quote(tally["margins"][first], "lower", 3)
    return f"{text}. The margin is first positive at s = {first}: {margin}."


def _describe_bracket(bracket: Incoherence) -> str:
    name = f"The incoherence μ_{bracket.sparsity}"
    if bracket.exact and bracket.lower == 0:
        return f"{name} is 0 to within rounding: the atoms of `incoherence.subset` are dependent."
    if bracket.exact:
        return f"{name} is {quote(bracket.lower, 'lower')}, exactly."
    return (
        f"{name} lies between {quote(bracket.lower, 'lower', 3)} and "
        f"{quote(bracket.upper, 'upper', 3)}; only "
        "`incoherence.lower` may enter a bound."
    )


operation = Experiment(
    name="dictionary-analyze",
    version=2,
    title="Measure a dictionary's sparsity, margins and incoherence",
    topic="signals",
    rank=40,
    statement="What the learning bounds need to know of a dictionary: the sparsity of its codes, "
    "the s-margin for every s, and a bracket on the incoherence μ_s, which is exact when the "
    "search is affordable.",
    assumptions=("Samples and atoms lie in the unit ball (checked).",),
    source=f"{SPARSE_PAPER}, Definitions 1 to 3",
    request=DictionaryAnalyzeRequest,
    result=DictionaryAnalyzeResult,
    check=check,
    cost=cost,
    run=Sharded(plan=plan, run_shard=run_shard, merge=merge),
    example={
        **SMALL_EXAMPLE,
        "sparsity": 2,
    },
)
