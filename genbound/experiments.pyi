# Written by `python -m scripts.generate` from the declarations.
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

from genbound.operations.operation import Progress
from genbound.evaluation.certify.schema import CertifyResult
from genbound.evaluation.choose_threshold.schema import ChooseThresholdResult
from genbound.evaluation.compare.result import CompareResult
from genbound.evaluation.evaluate.result import EvaluateResult
from genbound.evaluation.self_certify.schema import SelfCertifyResult
from genbound.papers.convex_simulation.schema import ConvexSimulationResult
from genbound.papers.margin_study import MarginStudyResult
from genbound.papers.recall_game.schema import RecallGameResult
from genbound.papers.subspace_train.schema import SubspaceTrainResult
from genbound.prediction.predict import PredictResult
from genbound.privacy.compress_model.schema import CompressModelResult
from genbound.privacy.expand_model import ExpandModelResult
from genbound.privacy.membership_attack.schema import MembershipAttackResult
from genbound.privacy.membership_audit import MembershipAuditResult
from genbound.privacy.sgld_audit.schema import SgldAuditResult
from genbound.privacy.supersample_audit.schema import SupersampleAuditResult
from genbound.privacy.supersample_plan import SupersamplePlanResult
from genbound.sparse.dictionary_analyze import DictionaryAnalyzeResult
from genbound.sparse.dictionary_learn import DictionaryLearnResult
from genbound.sparse.sparse_encode import SparseEncodeResult
from genbound.sparse.sparse_train.schema import SparseTrainResult
from genbound.sparse.stability.schema import SparseStabilityResult

# An array, a table, a model, a file's Path, or a dict that chooses columns of one of those.
Data: TypeAlias = Any

class _LoadedCertifyResult(CertifyResult):
    randomised: Data

def certify(
    *,
    losses: Data = None,
    loss_bound: float | None = None,
    predictions: Data = None,
    labels: Data = None,
    weights: Data = None,
    intercept: Data = None,
    features: Data = None,
    classes: Data = None,
    features_learned: bool | None = None,
    prior: Data = None,
    prior_intercept: Data = None,
    natural_repeats: bool = False,
    ignore_padding: bool | None = None,
    independent_rows: bool = False,
    candidates: int = 1,
    delta: float = 0.05,
    progress: Progress = ...,
) -> _LoadedCertifyResult:
    r"""Certify a model's risk.

    An upper bound on one model's risk, from held-out losses or predictions. For a linear
    model or last layer, a PAC-Bayes bound for its randomised form, from training rows.

    Args:
        losses: One for each held-out example.
        loss_bound: The most that a loss can ever be, seen or not. It is needed unless every
            loss is 0 or 1.
        predictions: The class predicted for each example.
        labels: The true classes: held out for `predictions`, trained on for `features`.
        weights: Classes × features, as in scikit-learn and PyTorch. For two classes, one
            row or a list will do, positive for the second class.
        intercept: One for each row of `weights`.
        features: The linear layer's training inputs.
        classes: The classes in the order of `weights`; by default the sorted labels.
        features_learned: Needed with `weights`. True if these rows helped to learn, select
            or scale the features, as when the whole network was trained on them. There is
            then no certificate.
        prior: The weights that fine-tuning started from, which never saw these rows. The
            certificate then pays only for how far `weights` turned away from them.
        prior_intercept: The prior's; 0 by default.
        natural_repeats: True if rows that are equal, or that seem to share a source such as
            a patient, are independent draws all the same, as with a few discrete features.
            By default they are charged the worst loss.
        ignore_padding: Needed if a label is −100, the usual padding: true leaves those rows
            out, and false scores them like any other.
        independent_rows: True if the rows are independent draws although a column seems to
            tie them together, as a patient's id does. Without this, a verdict or
            certificate that depends on it is withheld.
        candidates: How many models were compared on these examples.
        delta: The chance that the statement is allowed to fail.
        progress: A function that is told the share of the work that is done.

    Example:
        result = genbound.experiments.certify(
            losses=[1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
             0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
             0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
             0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
             0, 0, 0, 0],
            candidates=3,
        )
        print(result.summary)
    """

def choose_threshold(
    table: Data,
    *,
    label: str,
    score: str,
    positive_label: bool | int | float | str | None = None,
    metric: Literal['precision', 'recall', 'false_positive_rate', 'error'],
    at_least: float | None = None,
    at_most: float | None = None,
    prediction: str | Sequence[str] | None = None,
    cluster: str | None = None,
    per: Literal['cluster', 'row'] | None = None,
    largest_cluster: int | None = None,
    prevalence: float | Sequence[float] | None = None,
    ignore_padding: bool | None = None,
    independent_rows: bool = False,
    ignore_weights: bool = False,
    candidates: int = 1,
    delta: float = 0.05,
    progress: Progress = ...,
) -> ChooseThresholdResult:
    r"""Choose a certified threshold.

    The most useful threshold on a model's score at which its precision, recall, false-
    positive rate, or error among the rows that it answers, is certified. The same rows
    choose the threshold and certify it.

    Args:
        table: A row for each held-out example.
        label: The column of true classes.
        score: A column that is higher for `positive_label`; with `prediction`, the model's
            confidence.
        positive_label: By default 1 or true, if the other label is 0, −1 or false.
        metric: What must be certified. `error` is among the rows that the model answers:
            those whose score reaches the threshold.
        at_least: For precision or recall, such as 0.9.
        at_most: For the false-positive rate or the error.
        prediction: For `error`: the column of answers. Without it, the answer is always
            `positive_label`.
        cluster: A column, such as a patient's id, whose equal values mark rows that are not
            independent.
        per: With `cluster`: whether each cluster counts once in a mean, or each row. By
            default each cluster does, and a verdict that would differ for rows is withheld.
        largest_cluster: The most rows that a cluster can ever have. Needed if `per` is
            `row`.
        prevalence: The positive class's share of what the model will meet, if the table was
            sampled by class and so has another. Give a number, or a range such as [0.01,
            0.03]; the limits then hold for every share in it.
        ignore_padding: Needed if a label is −100, the usual padding: true leaves those rows
            out, and false scores them like any other.
        independent_rows: True if the rows are independent draws although a column seems to
            tie them together, as a patient's id does. Without this, a verdict or
            certificate that depends on it is withheld.
        ignore_weights: True if every row counts alike although a column such as
            `sample_weight` seems to weight them. Otherwise a threshold that the weights
            refute is withheld.
        candidates: How many models or targets are tried on these rows.
        delta: The chance that the statement is allowed to fail.
        progress: A function that is told the share of the work that is done.

    Example:
        result = genbound.experiments.choose_threshold(
            table={'truth': [0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0,
                       1, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0,
                       1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
                       1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1],
             'probability': [0.0, 0.0125, 0.025, 0.0375, 0.05, 0.0625, 0.075,
                             0.0875, 0.1, 0.1125, 0.125, 0.1375, 0.15, 0.1625,
                             0.175, 0.1875, 0.2, 0.2125, 0.225, 0.2375, 0.25,
                             0.2625, 0.275, 0.2875, 0.3, 0.3125, 0.325, 0.3375,
                             0.35, 0.3625, 0.375, 0.3875, 0.4, 0.4125, 0.425,
                             0.4375, 0.45, 0.4625, 0.475, 0.4875, 0.5, 0.5125,
                             0.525, 0.5375, 0.55, 0.5625, 0.575, 0.5875, 0.6,
                             0.6125, 0.625, 0.6375, 0.65, 0.6625, 0.675, 0.6875,
                             0.7, 0.7125, 0.725, 0.7375, 0.75, 0.7625, 0.775,
                             0.7875, 0.8, 0.8125, 0.825, 0.8375, 0.85, 0.8625,
                             0.875, 0.8875, 0.9, 0.9125, 0.925, 0.9375, 0.95,
                             0.9625, 0.975, 0.9875]},
            label='truth',
            score='probability',
            metric='precision',
            at_least=0.8,
        )
        print(result.summary)
    """

def compare(
    table: Data,
    *,
    model: str | None = None,
    item: str | None = None,
    grade: str | None = None,
    models: Sequence[str] | None = None,
    cluster: str | None = None,
    grade_bound: float | None = None,
    unanswered: Literal['worst', 'common'] | None = None,
    where: Mapping[str, Any] | None = None,
    per: Literal['cluster', 'row'] | None = None,
    largest_cluster: int | None = None,
    growing: bool = False,
    independent_rows: bool = False,
    delta: float = 0.05,
    progress: Progress = ...,
) -> CompareResult:
    r"""Rank several models.

    Ranks up to 200 models by their mean grade on the same items. It gives each model's
    interval and range of ranks, and the pairs whose order is certified. All of these hold
    together.

    Args:
        table: A row for each answer of a model to an item; or a row for each item, with a
            column for each model. To compare several files, add the others as `stack`.
        model: The column of the models' names. Of several files without one, each file is a
            model.
        item: The column of the questions' ids. Several answers of a model to one item are
            averaged.
        grade: The column that says how well each answer went, higher being better: 0 and 1,
            true and false, or scores up to `grade_bound`.
        models: In place of `model` and `grade`: a column of grades for each model.
        cluster: A column, such as a passage's id, whose equal values mark items that are
            not independent.
        grade_bound: The most that a grade can be. Needed unless all grades are 0 or 1.
        unanswered: If a model lacks a grade for an item: `worst` counts it as 0, and
            `common` keeps only the items that every model has in full. By default the table
            is refused.
        where: Use only the rows that have these values, such as `{"category": "math"}`.
        per: With `cluster`: whether each cluster counts once in a mean, or each item
            (`row`). By default each cluster does, and an order that would be open for items
            is withheld.
        largest_cluster: The most items that a cluster can ever have. Needed if `per` is
            `row`.
        growing: True if the same models will be compared again as items are added. The
            limits are wider, and hold however often you look.
        independent_rows: True if the rows are independent draws although a column seems to
            tie them together, as a patient's id does. Without this, a verdict or
            certificate that depends on it is withheld.
        delta: The chance that the statement is allowed to fail.
        progress: A function that is told the share of the work that is done.

    Example:
        result = genbound.experiments.compare(
            table={'large': [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
                       1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
                       1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0],
             'medium': [0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
                        1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
                        1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0,
                        0],
             'small': [0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1,
                       0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1,
                       0, 1, 0, 1, 0, 1, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]},
            models=['large', 'medium', 'small'],
        )
        print(result.summary)
    """

def compress_model(
    weights: Data,
    *,
    radius: float,
    subspace: int,
    clip: float = 1.1,
    noise: float = 0.4,
    seed: int = 0,
    release: str = '',
    reproducible: bool = False,
    train: Data = None,
    test: Data = None,
    labels: Sequence[int | str] | None = None,
    normalize: bool = False,
    n: int | None = None,
    releases: int = 1,
    false_positive_rate: float = 0.05,
    natural_repeats: bool = False,
    delta: float = 0.05,
    progress: Progress = ...,
) -> CompressModelResult:
    r"""Compress a model for release.

    Turns a model's weights into a short, noisy release that says little about its training
    rows. It projects w/R to d numbers, U = Θᵀw/R (zero if longer than c), and releases Ŵ =
    U + V with V uniform in the ball of radius ν. Ŵ reveals at most d·ln((c+ν)/ν) nats about
    which rows were trained on. Only Ŵ is fit to publish, not the diagnostics.

    Args:
        weights: The model, in any shape; at most 100,000,000 numbers.
        radius: R, a bound on the weights' norm that was chosen without seeing the data.
            They are divided by it, and multiplied by it again on expansion.
        subspace: d, the length of Ŵ.
        clip: c: a projection longer than this is replaced by zero.
        noise: ν, the radius of the ball that V is uniform in.
        seed: Fixes Θ, which is public. It does not fix the noise.
        release: A label. The service draws once for each label; a new one draws again.
        reproducible: Derive the noise from `seed` and `release`. This voids the privacy
            claim.
        train: The rows that a linear model was trained on, for the diagnostics.
        test: Held-out rows, for the test error and attack.
        labels: The class of each row of `weights`; for a vector, the negative and then the
            positive class. By default those of `train`, sorted. Rows of other classes are
            left out.
        normalize: Whether the model takes rows scaled to unit norm.
        n: The size of the training set; by default the rows kept of `train`.
        releases: How many releases you draw in all from this training set, under any label,
            seed or weights. The CMI is multiplied by it, and `delta` divided.
        false_positive_rate: The share of non-members that an attack may flag.
        natural_repeats: True if rows that are equal, or that seem to share a source such as
            a patient, are independent draws all the same, as with a few discrete features.
            By default they are charged the worst loss.
        delta: The chance that the statement is allowed to fail.
        progress: A function that is told the share of the work that is done.

    Example:
        result = genbound.experiments.compress_model(
            weights=[0.8, -1.2, 0.3, 0.0, 0.5, -0.4, 1.1, 0.2],
            radius=3,
            subspace=4,
            n=1000,
        )
        print(result.summary)
    """

def convex_simulation(
    *,
    distribution: Literal['sphere', 'hypercube'] = 'sphere',
    bias: float | Sequence[float] | None = None,
    problem: Literal['linear', 'strongly-convex', 'squared-distance', 'generalized-linear'] = 'linear',
    algorithm: Literal['erm', 'regularized-erm', 'sgd'] = 'erm',
    n: int | Sequence[int],
    dimension: int | None = None,
    lipschitz: float = 1.0,
    radius: float = 1.0,
    strong_convexity: float | None = None,
    link: Literal['logistic', 'sigmoid'] | None = None,
    regularization: float | None = None,
    epochs: int | None = None,
    step_size: float | None = None,
    subspace: int | None = None,
    clip: float | None = None,
    noise: float | None = None,
    enumerate_up_to: int = 10,
    drawn_sets: int = 64,
    trials: int = 200,
    delta: float = 0.05,
    seed: int = 0,
    progress: Progress = ...,
) -> ConvexSimulationResult:
    r"""Convex counter-examples.

    Simulates problems on which the classical bound from conditional mutual information
    (CMI) fails, and the paper's does not. For each n, it gives the true expected gap of a
    learner, the classical CMI bound, and Theorem 1 and Corollary 1 from the measured loss
    spread, CMI and distortion of the model compressed by JL(d, c, ν), with the closed forms
    and the fitted rates.

    Args:
        distribution: `sphere`: uniform on the unit sphere, at a cost that does not depend
            on the dimension. `hypercube`: the paper's μ_p* on {±1/√D}^D, streamed.
        bias: The norm of the mean E z: by default 0 on the sphere, and 1/√n on the
            hypercube, where it is every entry of p*. For the hypercube it may be a list of
            entries of p*, which take equal shares of the coordinates.
        problem: The loss: −L⟨w, z⟩; that plus λ/2·‖w‖²; L‖w − z‖²; or L·R·g(⟨w, z⟩/R).
        algorithm: `sgd` is projected onto the ball, and returns its mean iterate.
        n: The sample sizes. Two or more give fitted rates.
        dimension: D. By default n⁴·ln n, as in the counter-examples, up to 2⁵³.
        lipschitz: L.
        radius: R.
        strong_convexity: λ of `strongly-convex`; default 1.
        link: g of `generalized-linear`: ln(1 + e⁻ᵗ), the default, or the non-convex
            −2·tanh(t/2).
        regularization: `regularized-erm` adds this times ‖w‖²/2 to the loss. By default
            2G/(R√n), where G is L, or 2L for `squared-distance`.
        epochs: The passes of `sgd` over the data; default 1.
        step_size: The step of `sgd`. By default 1/(λt) if the loss is λ-strongly convex,
            and R/(L√steps) otherwise.
        subspace: d. By default as in `projected-cmi`.
        clip: c. By default as in `projected-cmi`.
        noise: ν. By default as in `projected-cmi`.
        enumerate_up_to: Up to this n, the CMI comes from training on all 2ⁿ choices of J.
        drawn_sets: At larger n, the choices of J drawn in a trial. Each is trained on with
            and without one pair swapped. More of them tighten eq. 22.
        trials: Independent supersamples for each n, each with its own Θ.
        delta: Intervals have level 1 − delta.
        seed: Fixes every random draw.
        progress: A function that is told the share of the work that is done.

    Example:
        result = genbound.experiments.convex_simulation(
            problem='linear',
            n=[8, 16, 32, 64, 128],
            trials=200,
        )
        print(result.summary)
    """

def dictionary_analyze(
    samples: Data,
    *,
    l1: Data = None,
    l2: float = 0.0,
    positive: bool = False,
    nonzeros: int | None = None,
    max_error: float | None = None,
    dictionary: Data = None,
    mask: Data = None,
    normalize: bool = False,
    model: Data = None,
    sparsity: int | None = None,
    effort: float = 1.0,
    progress: Progress = ...,
) -> DictionaryAnalyzeResult:
    r"""Measure a dictionary's sparsity, margins and incoherence.

    What the learning bounds need to know of a dictionary: the sparsity of its codes, the
    s-margin for every s, and a bracket on the incoherence μ_s, which is exact when the
    search is affordable.

    Args:
        l1: λ in ½‖x − zD‖² + λ‖z‖₁ + ½·l2·‖z‖²: one number, or one for each atom.
        l2: The elastic net's weight.
        positive: Allow no negative entry in a code.
        nonzeros: In place of `l1`: choose at most this many atoms, greedily.
        max_error: In place of `l1`: the code of least ‖z‖₁ whose squared residual is at
            most this. With `nonzeros`, the greedy choice stops there.
        samples: The samples, one a row.
        dictionary: The atoms, one a row.
        mask: True where an entry of `samples` is observed. The others may be NaN.
        normalize: Scale every sample to unit norm, and shorten to unit norm every atom that
            is longer. A `model` applies its own preprocessing instead.
        model: A trained model, in place of `dictionary`, the mode and `normalize`.
        sparsity: The s at which to bracket μ_s; by default the most atoms in one code.
        effort: Scales the work spent on narrowing the bracket; 1 is a few seconds.
        progress: A function that is told the share of the work that is done.

    Example:
        result = genbound.experiments.dictionary_analyze(
            samples=[[0.8, 0.1, 0.0], [0.1, -0.7, 0.3], [0.4, 0.4, 0.5]],
            dictionary=[[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0], [0.6, 0.8, 0.0]],
            l1=0.1,
            sparsity=2,
        )
        print(result.summary)
    """

class _LoadedDictionaryLearnResult(DictionaryLearnResult):
    dictionary: Data
    model: Data

def dictionary_learn(
    samples: Data,
    *,
    l1: Data = None,
    l2: float = 0.0,
    positive: bool = False,
    nonzeros: int | None = None,
    max_error: float | None = None,
    atoms: int,
    positive_atoms: bool = False,
    mask: Data = None,
    missing: Literal['refuse', 'drop'] = 'refuse',
    normalize: bool = False,
    steps: int = 200,
    batch_size: int = 512,
    initial: Data = None,
    held_out: Data = None,
    seed: int = 0,
    progress: Progress = ...,
) -> _LoadedDictionaryLearnResult:
    r"""Learn atoms from samples.

    Learns a dictionary in which each of your samples is close to a sum of a few atoms. The
    atoms have unit norm, and make the mean of min ½‖x − zD‖² + l1·‖z‖₁ + ½·l2·‖z‖² over the
    samples small, or the objective of another mode of `sparse-encode`. They are learned
    from mini-batches, and an atom that no sample uses is replaced by the sample served
    worst.

    Args:
        l1: λ in ½‖x − zD‖² + λ‖z‖₁ + ½·l2·‖z‖²: one number, or one for each atom.
        l2: The elastic net's weight.
        positive: Allow no negative entry in a code.
        nonzeros: In place of `l1`: choose at most this many atoms, greedily.
        max_error: In place of `l1`: the code of least ‖z‖₁ whose squared residual is at
            most this. With `nonzeros`, the greedy choice stops there.
        samples: The samples, one a row.
        atoms: How many to learn.
        positive_atoms: Allow no negative entry in an atom.
        mask: True where an entry of `samples` is observed. The others may be NaN.
        missing: `drop` leaves rows with a missing cell out of training.
        normalize: Scale every sample to unit norm.
        steps: Batches to learn from.
        batch_size: The most samples in a batch.
        initial: Atoms to start from; else random samples.
        held_out: Samples to score but not to learn from.
        seed: Fixes every random draw.
        progress: A function that is told the share of the work that is done.

    Example:
        result = genbound.experiments.dictionary_learn(
            samples={'dataset': 'digits'},
            atoms=50,
            l1=0.1,
            normalize=True,
        )
        print(result.summary)
    """

def evaluate(
    table: Data,
    *,
    label: str | Sequence[str] | None = None,
    prediction: str | Sequence[str] | None = None,
    score: str | Sequence[str] | None = None,
    grade: str | None = None,
    loss: str | None = None,
    baseline: str | Sequence[str] | None = None,
    group: str | None = None,
    cluster: str | None = None,
    positive_label: bool | int | float | str | None = None,
    claims: Sequence[Mapping[str, Any] | str] = ...,
    threshold: float | None = None,
    where: Mapping[str, Any] | None = None,
    task: Literal['classification', 'multilabel', 'regression'] | None = None,
    classes: Sequence[bool | int | float | str] | None = None,
    groups: Sequence[bool | int | float | str] | None = None,
    per: Literal['cluster', 'row'] | None = None,
    largest_cluster: int | None = None,
    grade_bound: float | None = None,
    loss_bound: float | None = None,
    error_bound: float | None = None,
    unanswered: Literal['worst'] | None = None,
    judge: str | None = None,
    baseline_judge: str | None = None,
    growing: bool = False,
    prevalence: float | Sequence[float] | None = None,
    quantiles: Sequence[float] = ...,
    ignore_padding: bool | None = None,
    independent_rows: bool = False,
    ignore_weights: bool = False,
    weak_baseline: bool = False,
    candidates: int = 1,
    delta: float = 0.05,
    progress: Progress = ...,
) -> EvaluateResult:
    r"""Evaluate a model and gate its release.

    Certified intervals for a model's metrics, from a table of its held-out predictions or
    grades: by class, by group, against a baseline, and with clustered rows. Each claim gets
    a verdict, and the model passes only if all hold.

    Args:
        table: A row for each held-out example.
        label: The column of true classes or values. For several labels a row: a column of
            lists, or a column of 0 and 1 for each class.
        prediction: The predicted classes or values, in the form of `label`; or a column of
            probabilities for each class.
        score: A column that is higher for `positive_label`, for AUC. A probability also
            gives `brier`. For several labels a row, a column for each class.
        grade: A column that says how well each row went, higher being better: 0 and 1, true
            and false, or scores up to `grade_bound`.
        loss: A column of losses, lower being better, between 0 and `loss_bound`.
        baseline: Another model's predictions, grades, losses or scores for the same rows:
            the kind that a claimed gain compares, and otherwise the first of these that the
            request names.
        group: A column to break the metrics down by, with at most 1,000 values.
        cluster: A column, such as a patient's id, whose equal values mark rows that are not
            independent.
        positive_label: The class of `score`, and of claims that name none. By default 1 or
            true, if the other label is 0, −1 or false.
        claims: What must hold for a release. Each may be text, such as `recall[fraud] in eu
            >= 0.9`.
        threshold: In place of `prediction`: a row is positive if its `score` is at least
            this. It must not have been chosen on these rows.
        where: Score only the rows that have these values, such as `{"model": "small"}`.
        task: By default, regression if there are fractions, an `error_bound` or a claim on
            a regression's errors; and multilabel if `label` holds lists or names several
            columns.
        classes: All the classes that can occur. A mean over classes then covers them all,
            and is undecided if one has no row. By default it covers those in the table.
        groups: All the groups that can occur, likewise for the worst group and the gap.
        per: With `cluster`: whether each cluster counts once in a mean, or each row. By
            default each cluster does, and a verdict that would differ for rows is withheld.
        largest_cluster: The most rows that a cluster can ever have. Needed if `per` is
            `row`.
        grade_bound: The most that a grade can be. Needed unless all grades are 0 or 1.
        loss_bound: The most that a loss can ever be, seen or not. It is needed unless every
            loss is 0 or 1.
        error_bound: Regression: the most that an absolute error can ever be, not the most
            seen. Mean errors need it.
        unanswered: `worst` counts a row without a predicted class as wrong, one without a
            grade as 0, and one without a loss as `loss_bound`. A verdict that such rows
            would help, as the baseline's help a gain, is withheld. By default such a row is
            refused. A `judge` must grade every row.
        judge: A column of cheap grades for every row, such as a language model's. `grade`
            is then given only for a random part of the rows. The judge may be biased.
        baseline_judge: The judge's grades for the baseline, if `baseline` too is given only
            for that part.
        growing: True if the table will be evaluated again as rows are added. The limits are
            wider, and hold however often you look.
        prevalence: The positive class's share of what the model will meet, if the table was
            sampled by class and so has another. Give a number, or a range such as [0.01,
            0.03]; the limits then hold for every share in it.
        quantiles: Regression: those of the error to list.
        ignore_padding: Needed if a label is −100, the usual padding: true leaves those rows
            out, and false scores them like any other.
        independent_rows: True if the rows are independent draws although a column seems to
            tie them together, as a patient's id does. Without this, a verdict or
            certificate that depends on it is withheld.
        ignore_weights: True if every row counts alike although a column such as
            `sample_weight` seems to weight them. Otherwise a verdict that the weights would
            change is withheld.
        weak_baseline: True if `baseline` is meant to be no better than guessing. Otherwise
            such a column gets a warning, as it may be the wrong one.
        candidates: How many models are compared on these rows.
        delta: The chance that the statement is allowed to fail.
        progress: A function that is told the share of the work that is done.

    Example:
        result = genbound.experiments.evaluate(
            table={'truth': ['fraud', 'fraud', 'fraud', 'fraud', 'fraud', 'fraud',
                       'fraud', 'fraud', 'fraud', 'fraud', 'fraud', 'fraud',
                       'fraud', 'fraud', 'fraud', 'fraud', 'fraud', 'fraud',
                       'fraud', 'fraud', 'ok', 'ok', 'ok', 'ok', 'ok', 'ok', 'ok',
                       'ok', 'ok', 'ok', 'ok', 'ok', 'ok', 'ok', 'ok', 'ok', 'ok',
                       'ok', 'ok', 'ok', 'ok', 'ok', 'ok', 'ok', 'ok', 'ok', 'ok',
                       'ok', 'ok', 'ok', 'ok', 'ok', 'ok', 'ok', 'ok', 'ok', 'ok',
                       'ok', 'ok', 'ok'],
             'predicted': ['fraud', 'fraud', 'fraud', 'fraud', 'fraud', 'fraud',
                           'fraud', 'fraud', 'fraud', 'fraud', 'fraud', 'fraud',
                           'fraud', 'fraud', 'fraud', 'fraud', 'fraud', 'fraud',
                           'fraud', 'ok', 'ok', 'ok', 'ok', 'ok', 'ok', 'ok', 'ok',
                           'ok', 'ok', 'ok', 'ok', 'ok', 'ok', 'ok', 'ok', 'ok',
                           'ok', 'ok', 'ok', 'ok', 'ok', 'ok', 'ok', 'ok', 'ok',
                           'ok', 'ok', 'ok', 'ok', 'ok', 'ok', 'ok', 'ok', 'ok',
                           'ok', 'ok', 'ok', 'ok', 'fraud', 'fraud']},
            label='truth',
            prediction='predicted',
            claims=[{'metric': 'recall', 'class': 'fraud', 'at_least': 0.75}],
        )
        print(result.summary)
    """

class _LoadedExpandModelResult(ExpandModelResult):
    weights: Data

def expand_model(
    compressed: Data,
    *,
    shape: Sequence[int],
    radius: float,
    seed: int = 0,
    progress: Progress = ...,
) -> _LoadedExpandModelResult:
    r"""Expand a compressed model.

    Turns a release from `compress-model` back into weights. It generates Θ again from its
    seed and returns the weights R·ΘŴ. It draws no noise, so it may be repeated freely.

    Args:
        compressed: Ŵ.
        shape: The shape of the weights.
        radius: R, as given to `compress-model`.
        seed: The seed of Θ, as given to `compress-model`.
        progress: A function that is told the share of the work that is done.

    Example:
        result = genbound.experiments.expand_model(
            compressed=[0.31, -0.52, 0.08, 0.44],
            shape=[8],
            radius=3,
            seed=0,
        )
        print(result.summary)
    """

def margin_study(
    train: Data,
    *,
    normalize: bool = True,
    epochs: int | None = None,
    batch_size: int = 256,
    step_size: float = 0.1,
    reconstruction: float = 0.0,
    seed: int = 0,
    positive_label: int | str = 4,
    atoms: Sequence[int] = ...,
    l1: Sequence[float] = ...,
    missing: Literal['refuse', 'drop'] = 'refuse',
    threshold: float = 0.1,
    progress: Progress = ...,
) -> MarginStudyResult:
    r"""The margin study.

    Trains a predictive dictionary for each size and λ, and measures its s-margin on the
    training samples, to test the claim that the margin is non-trivial soon past the
    sparsity, and by twice the sparsity at the latest.

    Args:
        normalize: Scale every sample to unit norm. If false, none may be longer than 1.
        epochs: Passes over the training samples. By default 8, or as many as make 400
            steps. On up to 1,000 samples, trial runs may choose fewer.
        batch_size: Samples in one step.
        step_size: About how far an atom may move in a step; less if the samples all point
            one way. It scales the weights' steps too.
        reconstruction: The weight of the LASSO objective in training. The paper has none.
        seed: Fixes every random draw.
        train: Labelled samples: `x`, one a row, and `y`. All are used.
        positive_label: Tell this label from all the others.
        atoms: The sizes of dictionary to train.
        l1: The values of λ to train each size with.
        missing: `drop` leaves rows with a missing cell out of training.
        threshold: A margin counts as non-trivial from this share of λ, its upper limit.
        progress: A function that is told the share of the work that is done.

    Example:
        result = genbound.experiments.margin_study(
            train={'dataset': 'digits'},
            atoms=[32, 48],
            l1=[0.1, 0.2],
            epochs=10,
        )
        print(result.summary)
    """

class _LoadedMembershipAttackResult(MembershipAttackResult):
    scores: Data
    risk: Data
    per_row: Data

def membership_attack(
    signals: Data,
    *,
    members: Data,
    signal: Literal['loss', 'probability', 'logit'],
    target: int | str = 0,
    base: int | str | None = None,
    many_models: bool = False,
    pairs: Data = None,
    cmi: float | None = None,
    n: int | None = None,
    false_positive_rates: Sequence[float] = ...,
    privacy_delta: float = 0.0,
    fail_on_leak: bool = False,
    max_epsilon: float | None = None,
    top: int = 20,
    delta: float = 0.05,
    seed: int = 0,
    progress: Progress = ...,
) -> _LoadedMembershipAttackResult:
    r"""Attack a model, with other models as references.

    From several models' signals on the same records: the loss attack, calibration, LiRA and
    RMIA on one of the models, a test for leakage, a lower bound on ε, and each record's
    risk.

    Args:
        signals: Models × records: what each model gives each record. A table may instead
            have a row for each record and a column for each model. Or the `losses` of
            `supersample-audit`, whose record 2i + j is column j of pair i.
        members: Like `signals`: 1 if the model trained on the record, and 0 if not. Or the
            `masks` of `supersample-audit`.
        signal: `loss`: cross-entropy, or any loss from 0 up. `probability`: p, that of the
            true class. `logit`: ln(p/(1 − p)), or any figure that is higher for a better
            fit.
        target: The model to attack: its name in the table `signals`, or its place there
            from 0. The others are its references.
        base: The model that the target was fine-tuned from. `calibrated` compares with it
            alone, and it is a reference only if there is no other.
        many_models: Confirms that an array `signals` with more rows than columns has a row
            for each model, and so more models than records.
        pairs: For a supersample, the plan's `pairs`: records are then named by row.
        cmi: A sound upper bound on the training's CMI, in nats; not an estimate. It puts a
            `ceiling` on every attack.
        n: With `cmi`: the size of the training set, if the target's members here are only a
            random part of it.
        false_positive_rates: Where to report the true-positive rate.
        privacy_delta: The δ of the (ε, δ) privacy claim under test.
        fail_on_leak: Make this a gate: `passed` is false, and the command exits with 4, on
            a leak.
        max_epsilon: The ε that the training is claimed to have, at `privacy_delta`.
            `passed` is false, and the command exits with 4, if the attack proves a larger
            one.
        top: How many of the most exposed records to list.
        delta: The chance that the statement is allowed to fail.
        seed: Fixes every random draw.
        progress: A function that is told the share of the work that is done.

    Example:
        result = genbound.experiments.membership_attack(
            signals=[[0.0, 7.75, 3.5, 3.25, 6.0, 6.75, 2.5, 2.25, 5.0, 5.75, 1.5, 8.25, 4.0,
              4.75, 0.5, 7.25, 3.0, 3.75, 6.5, 6.25, 2.0, 2.75, 5.5, 5.25, 1.0,
              8.75, 4.5, 4.25, 0.0, 7.75, 3.5, 3.25],
             [0.0, 5.0, 5.0, 3.0, 6.0, 4.0, 4.0, 2.0, 5.0, 3.0, 3.0, 8.0, 4.0, 2.0,
              2.0, 7.0, 3.0, 1.0, 8.0, 6.0, 2.0, 0.0, 7.0, 5.0, 1.0, 6.0, 6.0, 4.0,
              0.0, 5.0, 5.0, 3.0],
             [0.0, 5.25, 3.5, 1.75, 8.0, 6.25, 4.5, 2.75, 5.0, 3.25, 1.5, 6.75, 6.0,
              4.25, 2.5, 7.75, 3.0, 1.25, 6.5, 4.75, 4.0, 2.25, 7.5, 5.75, 1.0,
              6.25, 4.5, 2.75, 2.0, 7.25, 5.5, 3.75],
             [0.0, 5.5, 3.0, 1.5, 6.0, 4.5, 2.0, 0.5, 7.0, 5.5, 3.0, 8.5, 6.0, 4.5,
              2.0, 7.5, 3.0, 1.5, 6.0, 4.5, 2.0, 0.5, 5.0, 3.5, 3.0, 8.5, 6.0, 4.5,
              2.0, 7.5, 5.0, 3.5],
             [0.0, 5.75, 3.5, 1.25, 6.0, 4.75, 2.5, 0.25, 5.0, 3.75, 1.5, 6.25, 4.0,
              2.75, 0.5, 5.25, 5.0, 3.75, 8.5, 6.25, 4.0, 2.75, 7.5, 5.25, 3.0,
              8.75, 6.5, 4.25, 2.0, 7.75, 5.5, 3.25]],
            members=[[0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0,
              1, 0, 1, 0, 1, 0, 1, 0, 1],
             [0, 0, 1, 1, 0, 0, 1, 1, 0, 0, 1, 1, 0, 0, 1, 1, 0, 0, 1, 1, 0, 0, 1,
              1, 0, 0, 1, 1, 0, 0, 1, 1],
             [0, 0, 0, 0, 1, 1, 1, 1, 0, 0, 0, 0, 1, 1, 1, 1, 0, 0, 0, 0, 1, 1, 1,
              1, 0, 0, 0, 0, 1, 1, 1, 1],
             [0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0,
              0, 1, 1, 1, 1, 1, 1, 1, 1],
             [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1,
              1, 1, 1, 1, 1, 1, 1, 1, 1]],
            signal='logit',
            target=0,
        )
        print(result.summary)
    """

def membership_audit(
    *,
    member_scores: Data = None,
    nonmember_scores: Data = None,
    scores: Data = None,
    is_member: Data = None,
    higher_is_member: bool,
    false_positive_rates: Sequence[float] = ...,
    privacy_delta: float = 0.0,
    fail_on_leak: bool = False,
    max_epsilon: float | None = None,
    coin_flips: bool = False,
    delta: float = 0.05,
    seed: int = 0,
    progress: Progress = ...,
) -> MembershipAuditResult:
    r"""Test one model for leaks, by its losses or an attack's scores.

    Can a score tell the rows that a model trained on, its members, from others? It gives
    the ROC, the AUC and true-positive rates with intervals, a test for leakage, and a lower
    bound on ε.

    Args:
        member_scores: The score, such as the loss, of each example that was trained on.
        nonmember_scores: The same score for like examples that were held out.
        scores: The scores, such as losses, of members and non-members together.
        is_member: For each of `scores`: 1 or true if it was trained on, else 0 or false.
        higher_is_member: True for confidences and likelihood ratios, false for losses.
        false_positive_rates: Where to report the true-positive rate.
        privacy_delta: The δ of the (ε, δ) privacy claim under test.
        fail_on_leak: Make this a gate: `passed` is false, and the command exits with 4, on
            a leak.
        max_epsilon: The ε that the training is claimed to have, at `privacy_delta`.
            `passed` is false, and the command exits with 4, if the attack proves a larger
            one.
        coin_flips: True if each scored example was made a member by its own fair coin, as
            canaries are. ε is then for adding or removing an example, not for replacing
            one.
        delta: The chance that the statement is allowed to fail.
        seed: Fixes every random draw.
        progress: A function that is told the share of the work that is done.

    Example:
        result = genbound.experiments.membership_audit(
            member_scores=[0.0, 0.07, 0.14, 0.21, 0.28, 0.05, 0.12, 0.19, 0.26, 0.03, 0.1, 0.17,
             0.24, 0.01, 0.08, 0.15, 0.22, 0.29, 0.06, 0.13, 0.2, 0.27, 0.04, 0.11,
             0.18, 0.25, 0.02, 0.09, 0.16, 0.23, 0.0, 0.07, 0.14, 0.21, 0.28, 0.05,
             0.12, 0.19, 0.26, 0.03, 0.1, 0.17, 0.24, 0.01, 0.08, 0.15, 0.22, 0.29,
             0.06, 0.13, 0.2, 0.27, 0.04, 0.11, 0.18, 0.25, 0.02, 0.09, 0.16, 0.23],
            nonmember_scores=[0.0, 0.35, 0.7, 1.05, 1.4, 0.25, 0.6, 0.95, 1.3, 0.15, 0.5, 0.85, 1.2,
             0.05, 0.4, 0.75, 1.1, 1.45, 0.3, 0.65, 1.0, 1.35, 0.2, 0.55, 0.9, 1.25,
             0.1, 0.45, 0.8, 1.15, 0.0, 0.35, 0.7, 1.05, 1.4, 0.25, 0.6, 0.95, 1.3,
             0.15, 0.5, 0.85, 1.2, 0.05, 0.4, 0.75, 1.1, 1.45, 0.3, 0.65, 1.0, 1.35,
             0.2, 0.55, 0.9, 1.25, 0.1, 0.45, 0.8, 1.15],
            higher_is_member=False,
            false_positive_rates=[0.01, 0.1],
        )
        print(result.summary)
    """

class _LoadedPredictResult(PredictResult):
    per_row: Data
    predictions: Data
    scores: Data

def predict(
    model: Data,
    *,
    samples: Data,
    labels: Data = None,
    progress: Progress = ...,
) -> _LoadedPredictResult:
    r"""Predict with a trained model.

    Applies a model from `self-certify` or `sparse-train` to new rows, with the
    preprocessing that it was trained with. Columns are matched by name where both have
    names.

    Args:
        model: The `model` that `self-certify` or `sparse-train` gave.
        samples: The samples, one a row. The model preprocesses them.
        labels: The true labels, to measure the error.
        progress: A function that is told the share of the work that is done.

    Example:
        result = genbound.experiments.predict(
            model={'dictionary': [[1.0, 0.0], [0.0, 1.0]],
             'l1': [0.1],
             'task': ['binary'],
             'weights': [[-1.0, 1.0]],
             'classes': ['wide', 'tall']},
            samples=[[0.8, 0.3], [0.2, 0.9]],
        )
        print(result.summary)
    """

def recall_game(
    *,
    distribution: Literal['sphere', 'hypercube'] = 'sphere',
    bias: float | Sequence[float] | None = None,
    n: int,
    dimension: int,
    subspace: int | Sequence[int],
    clip: float = 1.1,
    noise: float = 0.4,
    projection: Literal['fresh', 'fixed'] = 'fresh',
    soundness: float = 0.05,
    probability: float = 0.3333333333333333,
    trials: int = 200,
    calibration_trials: int | None = None,
    seed: int = 0,
    progress: Progress = ...,
) -> RecallGameResult:
    r"""Recall game.

    Simulates how many of its training samples a model gives away, before and after it is
    compressed. An adversary flags z when ⟨model, z − E z⟩ passes a threshold that flags
    some ghost with probability at most ξ. It attacks the ERM model of the linear problem,
    and that model compressed by JL(d, c, ν) with Θ known. The answer is the (m, q, ξ) that
    it reaches, beside the dummy adversary and the limits that the CMI puts on every
    adversary.

    Args:
        distribution: `sphere`: uniform on the unit sphere, at a cost that does not depend
            on the dimension. `hypercube`: the paper's μ_p* on {±1/√D}^D, streamed.
        bias: The norm of the mean E z: by default 0 on the sphere, and 1/√n on the
            hypercube, where it is every entry of p*. For the hypercube it may be a list of
            entries of p*, which take equal shares of the coordinates.
        n: Members, and also ghosts.
        dimension: D, the dimension of the data and of the model.
        subspace: d, the dimension of Ŵ. A list gives the trade-off between recall and gap.
        clip: c: a projection with a larger norm becomes zero.
        noise: ν, the radius of the ball that the noise fills.
        projection: A new Θ in each trial, or one for all. The adversary knows it.
        soundness: ξ, the chance allowed of flagging any ghost in a trial.
        probability: The q for which the largest m is reported; Theorem 4 has 1/3.
        trials: Independent games that are scored.
        calibration_trials: Further games that only set the threshold. By default as many as
            `trials`, and at least the 1/ξ − 1 that soundness needs.
        seed: Fixes every random draw.
        progress: A function that is told the share of the work that is done.

    Example:
        result = genbound.experiments.recall_game(
            n=100,
            dimension=460000000,
            subspace=[2303, 1000, 300, 100],
            trials=600,
        )
        print(result.summary)
    """

class _LoadedSelfCertifyResult(SelfCertifyResult):
    kept_rows: Data
    model: Data

def self_certify(
    train: Data,
    *,
    noisy_labels: bool = False,
    max_kept: int | None = None,
    natural_repeats: bool = False,
    delta: float = 0.05,
    candidates: int = 1,
    learner: Literal['kernel', 'sparse'] = 'kernel',
    positive_label: int | str | None = None,
    image_shape: Sequence[int] | None = None,
    scaling: Literal['rows', 'columns'] | None = None,
    l1: float | None = None,
    missing: Literal['refuse', 'drop'] = 'refuse',
    progress: Progress = ...,
) -> _LoadedSelfCertifyResult:
    r"""Train a classifier, and certify it without a test set.

    Trains on the rows that it gets wrong, a few at a time, until no other is wrong. The
    fewer rows that takes, the lower the certified error of the model on new rows. Noisy
    labels and large data stop early, and pay for the rows that are still wrong.

    Args:
        noisy_labels: True if many labels are wrong or the classes overlap. The learner then
            keeps the rows nearest its boundary instead of its worst mistakes, and stops
            where the certificate is best.
        max_kept: The most rows to train on, fixed before seeing the data. By default a few
            thousand, and fewer for very many rows.
        natural_repeats: True if rows that are equal, or that seem to share a source such as
            a patient, are independent draws all the same, as with a few discrete features.
            By default they are charged the worst loss.
        delta: The chance that the statement is allowed to fail.
        candidates: How many settings you try on these rows. Each gets δ over this.
        train: Labelled rows: `x`, one a row, and `y`. None is held out.
        learner: Kernel ridge regression, or a linear predictor of sparse codes whose atoms
            come from the kept rows.
        positive_label: Tell this label from all the others.
        image_shape: If each row is an image of one shape on a plain ground, such as a
            digit: its height, width and any channels. The learner then sees fixed features
            of its edges.
        scaling: For `kernel`: scale each row to unit length, or each column by its range
            among the kept rows. By default `columns` if there are fewer than 64.
        l1: For `sparse`: λ in ½‖x − zD‖² + λ‖z‖₁, on unit rows; 0.1 by default.
        missing: `drop` leaves rows with a missing cell out of training.
        progress: A function that is told the share of the work that is done.

    Example:
        result = genbound.experiments.self_certify(
            train={'dataset': 'digits'},
        )
        print(result.summary)
    """

def sgld_audit(
    pairs: Data,
    *,
    n: int,
    gradient_differences: Data,
    run: Data = None,
    step_size: Data = None,
    noise: Data = None,
    batch_size: Data = None,
    noise_multiplier: Data = None,
    gradient_bound: float | None = None,
    optimizer: Literal['sgld', 'sgd', 'momentum', 'adam', 'adamw', 'rmsprop', 'other'] = 'sgld',
    momentum: float = 0.0,
    losses: Data = None,
    loss_bound: float | None = None,
    delta: float = 0.05,
    progress: Progress = ...,
) -> SgldAuditResult:
    r"""Audit a noisy training loop.

    How much your own noisy training (SGLD or DP-SGD) overfits on average, from a log of its
    gradients. The expected gap is at most C·√(2·mean Σ f(η·Δ/(b·σ), ½)), summed over a
    pair's visits and averaged over pairs and runs, Δ being the logged norm of the member's
    gradient less the ghost's.

    Args:
        n: The number of pairs.
        pairs: Runs × visits: the index of the pair at each visit. If the runs differ in
            length, one list of all their visits, with `run`.
        gradient_differences: Like `pairs`: the norm of the member's gradient less the
            ghost's, each of one example's own loss, after any clipping and before dividing
            by the batch size.
        run: For a list of visits: the number of each one's run.
        step_size: The learning rate. A number, a list with an entry for each visit of a
            run, or an array like `pairs`.
        noise: The standard deviation of the noise added to each weight. A number, a list
            with an entry for each visit of a run, or an array like `pairs`.
        batch_size: What the batch's summed gradient is divided by. A number, a list with an
            entry for each visit of a run, or an array like `pairs`.
        noise_multiplier: For DP-SGD, with `gradient_bound`, in place of `step_size`,
            `noise` and `batch_size`. A number, a list with an entry for each visit of a
            run, or an array like `pairs`.
        gradient_bound: The norm to which each example's gradient is clipped.
        optimizer: The theorem covers `sgld` and `sgd`, both meaning plain noisy steps.
        momentum: The theorem covers only 0.
        losses: Runs × n × 2: each final model's losses on the pairs. They tighten the
            bound.
        loss_bound: The most that a loss can ever be, seen or not. It is needed unless every
            loss is 0 or 1.
        delta: The chance that the statement is allowed to fail.
        progress: A function that is told the share of the work that is done.

    Example:
        result = genbound.experiments.sgld_audit(
            n=4,
            pairs=[[0, 1, 2, 3, 2, 0, 3, 1], [3, 1, 0, 2, 1, 2, 0, 3],
             [1, 0, 3, 2, 3, 0, 1, 2]],
            gradient_differences=[[0.9, 1.1, 0.7, 1.0, 0.4, 0.6, 0.5, 0.8],
             [1.0, 1.2, 0.8, 0.6, 0.7, 0.3, 0.5, 0.6],
             [1.1, 0.9, 0.9, 0.8, 0.4, 0.5, 0.9, 0.3]],
            step_size=0.1,
            noise=0.25,
            batch_size=2,
            gradient_bound=1.0,
        )
        print(result.summary)
    """

class _LoadedSparseEncodeResult(SparseEncodeResult):
    codes: Data
    unique: Data

def sparse_encode(
    samples: Data,
    *,
    l1: Data = None,
    l2: float = 0.0,
    positive: bool = False,
    nonzeros: int | None = None,
    max_error: float | None = None,
    dictionary: Data = None,
    mask: Data = None,
    normalize: bool = False,
    model: Data = None,
    progress: Progress = ...,
) -> _LoadedSparseEncodeResult:
    r"""Write samples with a few atoms.

    Writes each sample as a weighted sum of a few atoms of a dictionary. The code z of a
    sample x minimises ½‖x − zD‖² + l1·‖z‖₁ + ½·l2·‖z‖² (the LASSO, or the elastic net), and
    is checked against the optimality conditions. A code can instead be held to an error or
    to a number of atoms, be kept non-negative, and ignore entries that were not observed.

    Args:
        l1: λ in ½‖x − zD‖² + λ‖z‖₁ + ½·l2·‖z‖²: one number, or one for each atom.
        l2: The elastic net's weight.
        positive: Allow no negative entry in a code.
        nonzeros: In place of `l1`: choose at most this many atoms, greedily.
        max_error: In place of `l1`: the code of least ‖z‖₁ whose squared residual is at
            most this. With `nonzeros`, the greedy choice stops there.
        samples: The samples, one a row.
        dictionary: The atoms, one a row.
        mask: True where an entry of `samples` is observed. The others may be NaN.
        normalize: Scale every sample to unit norm, and shorten to unit norm every atom that
            is longer. A `model` applies its own preprocessing instead.
        model: A trained model, in place of `dictionary`, the mode and `normalize`.
        progress: A function that is told the share of the work that is done.

    Example:
        result = genbound.experiments.sparse_encode(
            samples=[[0.5, 0.5], [0.6, -0.8], [0.05, 0.0]],
            dictionary=[[1.0, 0.0], [0.0, 1.0], [0.6, 0.8]],
            l1=0.1,
        )
        print(result.summary)
    """

class _LoadedSparseStabilityResult(SparseStabilityResult):
    change: Data
    per_row: Data
    radius: Data
    allowed_atoms: Data
    movement: Data
    limiting_atom: Data
    margin: Data
    support_radius: Data
    support_limiting_atom: Data
    published_radius: Data
    published_movement: Data
    restricted_radius: Data
    restricted_movement: Data
    predictions: Data
    prediction_radius: Data

def sparse_stability(
    samples: Data,
    *,
    l1: Data = None,
    l2: float = 0.0,
    positive: bool = False,
    nonzeros: int | None = None,
    max_error: float | None = None,
    dictionary: Data = None,
    mask: Data = None,
    normalize: bool = False,
    model: Data = None,
    second_dictionary: Data = None,
    match_atoms: bool = False,
    min_cosine: float = 0.9,
    perturbation: float | None = None,
    spare_atoms: int = 100,
    weights: Data = None,
    intercept: Data = None,
    tolerance: float | None = None,
    delta: float = 0.05,
    candidates: int = 1,
    natural_repeats: bool = False,
    progress: Progress = ...,
) -> _LoadedSparseStabilityResult:
    r"""Do the codes survive a change of the dictionary?.

    Tells whether sparse codes, and predictions made from them, survive rounding or
    retraining the dictionary. Given the second dictionary and held-out samples, it
    certifies the share of new samples whose code keeps its atoms and whose prediction
    holds, and how far codes move. Each sample also gets a radius ε: under every dictionary
    D̃ with ‖D̃ − D‖₂ ≤ ε, its exact code stays on a known set of atoms.

    Args:
        l1: λ in ½‖x − zD‖² + λ‖z‖₁ + ½·l2·‖z‖²: one number, or one for each atom.
        l2: The elastic net's weight.
        positive: Allow no negative entry in a code.
        nonzeros: In place of `l1`: choose at most this many atoms, greedily.
        max_error: In place of `l1`: the code of least ‖z‖₁ whose squared residual is at
            most this. With `nonzeros`, the greedy choice stops there.
        samples: The samples, one a row.
        dictionary: The atoms, one a row.
        mask: True where an entry of `samples` is observed. The others may be NaN.
        normalize: Scale every sample to unit norm, and shorten to unit norm every atom that
            is longer. A `model` applies its own preprocessing instead.
        model: A trained model, in place of `dictionary`, the mode and `normalize`.
        second_dictionary: The changed dictionary D̃, such as a rounded or retrained one.
            With it, give `samples` that neither dictionary was learned from.
        match_atoms: Pair the atoms of `second_dictionary` with the first's, up to order
            and, unless codes are `positive`, sign. By default each pairs with the atom in
            its own row.
        min_cosine: For `match_atoms`: the least cosine at which two atoms can be partners.
        perturbation: In place of `second_dictionary`: a size of change, ‖D̃ − D‖₂, for
            which to certify the samples. With `normalize`, it is the size after long atoms
            are shortened.
        spare_atoms: How many atoms beyond its own a code may be allowed to take up. Fewer
            give a stronger claim within a smaller radius.
        weights: A linear predictor on the codes, if `model` holds none: one weight an atom
            (the class is 1 for a positive score, else 0), or one such row a class.
        intercept: One entry for each row of `weights`.
        tolerance: For a regression: how far an output may move before it counts as flipped.
            With it, `weights` are read as a regression.
        delta: The chance that the statement is allowed to fail.
        candidates: How many choices were compared on this data. They share `delta`.
        natural_repeats: True if rows that are equal, or that seem to share a source such as
            a patient, are independent draws all the same, as with a few discrete features.
            By default they are charged the worst loss.
        progress: A function that is told the share of the work that is done.

    Example:
        result = genbound.experiments.sparse_stability(
            samples=[[0.8, 0.1, 0.0], [0.1, -0.7, 0.3], [0.4, 0.4, 0.5]],
            dictionary=[[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0], [0.6, 0.8, 0.0]],
            l1=0.1,
            perturbation=0.01,
            weights=[1.0, 0.5, -1.0, 0.2],
        )
        print(result.summary)
    """

class _LoadedSparseTrainResult(SparseTrainResult):
    model: Data
    test_rows: Data

def sparse_train(
    train: Data,
    *,
    normalize: bool = True,
    epochs: int | None = None,
    batch_size: int = 256,
    step_size: float = 0.1,
    reconstruction: float = 0.03,
    seed: int = 0,
    atoms: int = 100,
    l1: float = 0.1,
    l2: float = 0.0,
    positive: bool = False,
    intercept: bool | None = None,
    test: Data = None,
    unlabeled: Data = None,
    task: Literal['binary', 'multiclass', 'regression'] | None = None,
    positive_label: int | str | None = None,
    test_share: float = 0.2,
    validation_share: float = 0.0,
    loss_bound: float | None = None,
    natural_repeats: bool = False,
    missing: Literal['refuse', 'drop'] = 'refuse',
    delta: float = 0.05,
    candidates: int = 1,
    progress: Progress = ...,
) -> _LoadedSparseTrainResult:
    r"""Train and certify a sparse predictor.

    Trains a dictionary and a linear predictor of its LASSO codes together, bounds the
    model's risk on held-out samples, and evaluates Theorems 3 and 4 on it.

    Args:
        normalize: Scale every sample to unit norm. If false, none may be longer than 1.
        epochs: Passes over the training samples. By default 8, or as many as make 400
            steps. On up to 1,000 samples, trial runs may choose fewer.
        batch_size: Samples in one step.
        step_size: About how far an atom may move in a step; less if the samples all point
            one way. It scales the weights' steps too.
        reconstruction: The weight of the LASSO objective beside the task's loss. More gives
            sparser codes, and 0 trains for the task alone.
        seed: Fixes every random draw.
        atoms: The number of atoms in the dictionary.
        l1: λ in ½‖x − zD‖² + λ‖z‖₁ + ½·l2·‖z‖².
        l2: The elastic net's weight. Theorems 3 and 4 need 0.
        positive: Allow no negative entry in a code. Theorems 3 and 4 need false.
        intercept: Add a constant to each score. By default only a binary task has none, so
            that Theorems 3 and 4 cover it.
        train: Labelled samples: `x`, one a row, and `y`.
        test: Held-out labelled samples. If absent, they are split off `train`.
        unlabeled: Theorem 4's second sample: fresh rows, as many as are trained on.
        task: By default, text or whole numbers are classes, and fractions quantities.
        positive_label: Tell this label from all the others.
        test_share: The share of `train` that is held out at random if `test` is absent.
        validation_share: The share of the rest that is kept from training, to tune settings
            on. The model is then taken from the point of the learning curve where it does
            best there.
        loss_bound: Regression: the certificate caps each squared error at this. By default
            the squared range of the training targets; Theorems 3 and 4 need it to be given.
        natural_repeats: True if rows that are equal, or that seem to share a source such as
            a patient, are independent draws all the same, as with a few discrete features.
            By default they are charged the worst loss.
        missing: `drop` leaves rows with a missing cell out of training.
        delta: The chance that the statement is allowed to fail.
        candidates: How many models you compare by their certificates. Each gets δ over
            this.
        progress: A function that is told the share of the work that is done.

    Example:
        result = genbound.experiments.sparse_train(
            train={'dataset': 'digits'},
            positive_label=4,
            atoms=32,
            l1=0.1,
        )
        print(result.summary)
    """

class _LoadedSubspaceTrainResult(SubspaceTrainResult):
    weights: Data
    members: Data

def subspace_train(
    data: Data,
    *,
    missing: Literal['refuse', 'drop'] = 'refuse',
    labels: Sequence[int | str] | None = None,
    n: int | None = None,
    model: Literal['logistic', 'softmax', 'mlp'] | None = None,
    hidden: int = 32,
    bias: bool = False,
    normalize: bool = True,
    subspace: int | None = None,
    epochs: int = 20,
    batch_size: int = 200,
    step_size: float | Sequence[float],
    noise: float | Sequence[float],
    schedule: Literal['constant', 'linear', 'cosine', 'inverse-sqrt'] = 'constant',
    noise_schedule: Literal['constant', 'langevin', 'proportional'] = 'constant',
    gradient_clip: float | None = None,
    weight_decay: float = 0.0,
    radius: float | None = None,
    loss: Literal['zero-one', 'ramp'] = 'zero-one',
    margin: float = 1.0,
    perturbation: float | None = None,
    trials: int = 20,
    delta: float = 0.05,
    seed: int = 0,
    progress: Progress = ...,
) -> _LoadedSubspaceTrainResult:
    r"""Training in a random subspace.

    Trains a small classifier by noisy gradient descent, and estimates how much that
    overfits. It trains by w′ ← Proj(w′ − η·∇ + σε) in a uniformly random subspace, on n
    rows that are each paired with a ghost row, and estimates from the paths how much the
    model reveals about which row of a pair it saw. That bounds its expected generalization
    gap.

    Args:
        data: Labelled rows, `x` and `y`. Each trial draws 2n of them.
        missing: `drop` leaves rows with a missing cell out of training.
        labels: The classes to keep; by default all. Of two, the second is the positive one.
        n: Training rows in a trial, each paired with a ghost row. By default half of the
            rows kept.
        model: By default `logistic` for two classes and `softmax` for more.
        hidden: The ReLU units in the one hidden layer of `mlp`.
        bias: Whether each layer has an intercept.
        normalize: Whether each row is scaled to unit norm.
        subspace: d, the dimension trained in. By default the whole parameter space.
        epochs: Passes over the training rows, each in a new random order.
        batch_size: b, at most n. An epoch's last batch holds what is left.
        step_size: η, which multiplies the batch's mean gradient: a number, or one an epoch.
        noise: σ, the standard deviation added to each coordinate at each step: a number, or
            one an epoch. 0 is SGD.
        schedule: How a single `step_size` decays from epoch to epoch.
        noise_schedule: How a single `noise` follows the step size: not at all, as its root,
            or in proportion.
        gradient_clip: Each sample's gradient in the subspace is shortened to this norm.
        weight_decay: λ: the training loss gains λ‖w′‖²/2, whose gradient is never clipped.
        radius: R: each step ends with `Proj` onto the ball of this radius.
        loss: The loss whose gap is bounded. Training always uses the cross-entropy.
        margin: The ramp loss falls from 1 at margin 0 to 0 at this margin.
        perturbation: ν, the extra noise on Theorem 13's auxiliary path. By default it is
            chosen from the request, before any training.
        trials: Independent runs, each with its own rows, subspace, batches and noise.
        delta: Intervals have the approximate level 1 − delta.
        seed: Fixes every random draw.
        progress: A function that is told the share of the work that is done.

    Example:
        result = genbound.experiments.subspace_train(
            data={'dataset': 'digits'},
            labels=[4, 9],
            n=180,
            subspace=32,
            epochs=20,
            batch_size=60,
            step_size=10,
            noise=0.3,
            trials=40,
        )
        print(result.summary)
    """

class _LoadedSupersampleAuditResult(SupersampleAuditResult):
    memorization: Data
    significant: Data
    per_row: Data

def supersample_audit(
    losses: Data,
    *,
    masks: Data,
    predictions: Data = None,
    pairs: Data = None,
    loss_bound: float | None = None,
    levels: int | None = None,
    top: int = 20,
    delta: float = 0.05,
    seed: int = 0,
    progress: Progress = ...,
) -> _LoadedSupersampleAuditResult:
    r"""Find the gap and the memorized examples, from several runs.

    From the losses of several training runs on both examples of each pair: the measured
    gap, six estimated information bounds on it, and the most memorized examples.

    Args:
        losses: Runs × n × 2: each run's loss on both examples of each pair. Or runs × 2n,
            pair i being entries 2i and 2i + 1. Several supersamples add a first axis.
        masks: Runs × n, or supersamples × runs × n: the column, 0 or 1, that was trained
            on.
        predictions: Predicted classes as whole numbers, laid out like `losses`; for f-CMI.
        pairs: The plan's `pairs`. With them the axes are checked, and memorized examples
            are named by their row of the data.
        loss_bound: The most that a loss can ever be, seen or not. It is needed unless every
            loss is 0 or 1.
        levels: The per-sample bounds round each loss to this many even levels, and pay for
            it. By default 2 to 9, more with more runs.
        top: How many of the most memorized examples to list.
        delta: The chance that the statement is allowed to fail.
        seed: Fixes every random draw.
        progress: A function that is told the share of the work that is done.

    Example:
        result = genbound.experiments.supersample_audit(
            losses=[[[0, 0], [0, 0], [0, 0], [1, 0], [0, 1], [0, 0], [0, 0], [0, 0],
              [0, 0], [1, 0], [0, 1], [0, 0]],
             [[1, 0], [0, 1], [0, 0], [0, 0], [0, 1], [0, 0], [0, 0], [0, 0],
              [0, 0], [0, 0], [0, 0], [0, 0]],
             [[0, 0], [0, 0], [0, 0], [0, 0], [0, 0], [0, 0], [0, 0], [0, 0],
              [0, 0], [0, 0], [0, 1], [0, 0]],
             [[1, 0], [0, 1], [0, 0], [1, 0], [0, 0], [0, 0], [0, 0], [0, 1],
              [0, 0], [1, 0], [0, 1], [0, 0]],
             [[0, 0], [0, 1], [0, 0], [1, 0], [0, 0], [0, 0], [0, 0], [0, 1],
              [0, 0], [1, 0], [0, 0], [0, 0]],
             [[1, 0], [0, 0], [0, 0], [0, 0], [0, 1], [0, 0], [0, 0], [0, 1],
              [0, 0], [0, 0], [0, 0], [0, 0]],
             [[0, 0], [0, 1], [0, 0], [0, 0], [0, 1], [0, 0], [0, 0], [0, 1],
              [0, 0], [0, 0], [0, 1], [0, 0]],
             [[1, 0], [0, 0], [0, 0], [0, 0], [0, 1], [0, 0], [0, 0], [0, 1],
              [0, 0], [0, 0], [0, 0], [0, 0]],
             [[0, 0], [0, 1], [0, 0], [1, 0], [0, 0], [0, 0], [0, 0], [0, 1],
              [0, 0], [1, 0], [0, 0], [0, 0]],
             [[1, 0], [0, 1], [0, 0], [1, 0], [0, 0], [0, 0], [0, 0], [0, 1],
              [0, 0], [1, 0], [0, 1], [0, 0]],
             [[0, 0], [0, 0], [0, 0], [0, 0], [0, 0], [0, 0], [0, 0], [0, 0],
              [0, 0], [0, 0], [0, 1], [0, 0]],
             [[1, 0], [0, 1], [0, 0], [0, 0], [0, 1], [0, 0], [0, 0], [0, 0],
              [0, 0], [0, 0], [0, 0], [0, 0]]],
            masks=[[0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1],
             [1, 0, 1, 0, 0, 1, 0, 1, 0, 0, 1, 0],
             [0, 1, 0, 0, 1, 1, 0, 1, 1, 0, 0, 1],
             [1, 0, 0, 1, 1, 0, 0, 0, 1, 1, 0, 0],
             [0, 0, 1, 1, 1, 0, 0, 0, 1, 1, 1, 0],
             [1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 1, 1],
             [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0],
             [1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 1, 1],
             [0, 0, 1, 1, 1, 0, 0, 0, 1, 1, 1, 0],
             [1, 0, 0, 1, 1, 0, 0, 0, 1, 1, 0, 0],
             [0, 1, 0, 0, 1, 1, 0, 1, 1, 0, 0, 1],
             [1, 0, 1, 0, 0, 1, 0, 1, 0, 0, 1, 0]],
        )
        print(result.summary)
    """

class _LoadedSupersamplePlanResult(SupersamplePlanResult):
    pairs: Data
    masks: Data
    train_rows: Data

def supersample_plan(
    *,
    size: int,
    runs: int,
    supersamples: int = 1,
    n: int | None = None,
    delta: float = 0.05,
    seed: int = 0,
    progress: Progress = ...,
) -> _LoadedSupersamplePlanResult:
    r"""Plan the runs of an audit.

    Pairs the data's rows at random and draws, for each run, the example of each pair to
    train on. Each example is trained on in half of the runs.

    Args:
        size: The number of rows in the data.
        runs: How many models will be trained on each supersample.
        supersamples: They share no row. Several make the audit hold for fresh data too.
        n: The pairs in each supersample; by default as many as fit.
        delta: The chance that the statement is allowed to fail.
        seed: Fixes every random draw.
        progress: A function that is told the share of the work that is done.

    Example:
        result = genbound.experiments.supersample_plan(
            size=1797,
            runs=30,
        )
        print(result.summary)
    """
