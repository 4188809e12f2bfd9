"""Trains the learner that was asked for, and certifies it."""

import numpy as np

from genbound.bounds.premises.copies import MatrixRows, Repeats
from genbound.data.arrays import Array
from genbound.data.datasets import Dataset
from genbound.evaluation.pick_to_learn.certificate import TrainingSet, pick_to_learn
from genbound.evaluation.pick_to_learn.rounds import Learner, content_tags, row_contents
from genbound.evaluation.self_certify.learners import KernelLearner, SparseLearner, all_features
from genbound.evaluation.self_certify.schema import SelfCertifyRequest, SelfCertifyResult
from genbound.operations.operation import Progress, stage
from genbound.sparse.model import SparseModel
from genbound.sparse.theorems import MeasuredModel, TheoremReport, evaluate_theorems
from genbound.sparse.training.scoring import score_with_margins
from genbound.sparse.training.targets import Targets


def self_certify(request: SelfCertifyRequest, progress: Progress) -> SelfCertifyResult:
    """Train the built-in learner by Pick-to-Learn, and certify its error."""
    train, samples = request.train, request.train["x"]
    targets = Targets.of(train["y"].dense(None), request.task, request.positive_label, "train.y")
    assert targets.classes is not None
    labels = targets.values if len(targets.classes) == 1 else targets.classes[targets.values]
    sample = TrainingSet(
        tags=content_tags(row_contents(samples), labels),
        classes=targets.values,
        repeats=Repeats.among(
            MatrixRows(samples), natural=request.natural_repeats, labels=train["y"]
        ),
        incomplete=train.dropped_rows,
    )
    features = all_features(request)

    def new_learner(noisy: bool) -> Learner[Dataset]:
        if request.learner == "sparse":
            return SparseLearner(features, targets, request.l1 or 0.1, noisy)
        return KernelLearner(request, features, targets, noisy)

    found = pick_to_learn(
        new_learner, sample, request, request.most_kept, stage(progress, 0.05, 0.95)
    )
    answer, model, theorem = found.answer(), found.stop.model, None
    if request.learner == "sparse":
        theorem = _theorem_3(
            request, SparseModel.from_dataset(model), Array(features), targets, sample
        )
        answer["summary"] += "\n" + theorem.describe(
            "On the same model and rows, Mehta and Gray's Theorem 3"
        )
    if request.image_shape:
        model = Dataset({**model, "image_shape": np.array(request.image_shape)})
    progress(1.0)
    return SelfCertifyResult(
        **answer,
        kept_rows=Array(train.table_rows(found.kept_rows)),
        model=model.with_columns(train.columns),
        classes=model["classes"].dense(None).tolist(),
        overcomplete=theorem,
    )


def _theorem_3(
    request: SelfCertifyRequest,
    model: SparseModel,
    features: Array,
    targets: Targets,
    sample: TrainingSet,
) -> TheoremReport:
    scores, margins = score_with_margins(model, features, np.arange(features.shape[0]))
    evidence = MeasuredModel(model, targets, scores, margins, int(sample.repeats.charged.sum()))
    # The theorem wants the number of atoms fixed in advance, so each that is possible pays.
    candidates = min(request.candidates * request.most_kept, 2**53)
    return evaluate_theorems(evidence, request.delta, candidates)[0]
