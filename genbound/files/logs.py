"""The logs of language-model evaluations, each as a table with a row for each graded sample.

A row starts with its `model`, its `item`, its `epoch` and its grades, and goes on with the log's
other fields. A sample that ended in an error, or never ran, has no grade.
"""

import hashlib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import PurePath
from typing import Any, NamedTuple

from genbound.data.column_info import ColumnRole
from genbound.data.frames import quoted
from genbound.data.reading import FormatName, Reading
from genbound.files.upload import unreadable

Record = dict[str, Any]
# Where the harness, Inspect and promptfoo keep the question and what is known of it.
_QUESTION_FIELDS = {"doc", "input", "metadata", "vars", "testCase", "prompt"}


class GradedSample(NamedTuple):
    """One answer of a model to an item, its grades by name, and what else the log says of it."""

    model: str
    item: str
    grades: Record
    fields: Record


# The samples, and notes that give the log's own figures.
Log = tuple[list[GradedSample], list[str]]


class RecordTable(NamedTuple):
    """A record for each row of a table, how they were read, and the roles of a log's columns."""

    reading: Reading
    records: list[Record]
    roles: dict[str, ColumnRole | None]

    def role_of(self, name: str, values: list[Any]) -> ColumnRole | None:
        """The role of a column. Those that describe the question have none."""
        if name in self.roles or not self.roles:
            return self.roles.get(name)
        pairs = zip(values, self.records, strict=True)
        is_target = all(str(value) == str(record.get("target")) for value, record in pairs)
        return "answer" if is_target or name.split(".")[0] not in _QUESTION_FIELDS else None


def find_log(content: Any, file: PurePath) -> RecordTable | None:
    """The table in parsed JSON, if that is a log of a known format."""
    for format, matches, samples_of in _FORMATS:
        if matches(content):
            return _table(format, *samples_of(content, file))
    return None


def _table(format: FormatName, samples: list[GradedSample], notes: list[str]) -> RecordTable:
    names = dict.fromkeys(name for sample in samples for name in sample.grades)
    # A scorer may have any name, even that of a column below.
    columns = {n: f"grade.{n}" if n in ("model", "item", "epoch") else n for n in names}
    rows, epochs = [], Counter[tuple[str, str]]()
    for model, item, grades, fields in samples:
        epochs[model, item] += 1
        row = {"model": model, "item": item, "epoch": epochs[model, item]}
        row |= {column: grades.get(name) for name, column in columns.items()}
        rows.append(row | {name: value for name, value in fields.items() if name not in row})
    roles: dict[str, ColumnRole | None] = {"model": "model", "item": "item", "epoch": None}
    roles |= dict.fromkeys(columns.values(), "grade")
    return RecordTable(Reading(format=format, notes=notes[:20]), rows, roles)


def _has(value: Any, *keys: str) -> bool:
    return isinstance(value, dict) and value.keys() >= set(keys)


def _omit(record: Record, keys: Iterable[str]) -> Record:
    return {key: value for key, value in record.items() if key not in keys}


# lm-evaluation-harness writes a line for each document and filter.

_HARNESS_FIELDS = {"doc_id", "doc", "target", "arguments", "resps", "filtered_resps"}
# The lines do not say which way a metric runs. For the harness's usual ones, higher is better.
_HARNESS_GRADE = re.compile(r"(.*_)?(acc|accuracy|em|exact_match|f1|pass)([_@].*)?")


def _is_lm_eval(content: Any) -> bool:
    return _has(content[0] if isinstance(content, list) and content else content, *_HARNESS_FIELDS)


def _lm_eval(content: Any, file: PurePath) -> Log:
    lines = content if isinstance(content, list) else [content]
    # The lines do not name the model, but the folder that the harness made for them does.
    model = (file.name.startswith("samples_") and file.parent.name) or file.stem
    several_filters = len({line.get("filter") for line in lines}) > 1
    samples: dict[tuple[str, int], GradedSample] = {}
    seen = Counter[tuple[str, str]]()
    for line in lines:
        # Each task counts its documents from 0, and the files of several may have been joined.
        item = f"{line['doc_id']}-{line.get('doc_hash', '')[:8]}".rstrip("-")
        seen[key := (item, line.get("filter"))] += 1
        metrics = line.get("metrics") or [name for name in line if name not in _HARNESS_FIELDS]
        # F1 and BLEU log a pair, and perplexity a log-likelihood: none is a mean of grades.
        names = [n for n in metrics if isinstance(line[n], int | float) and n != "perplexity"]
        # Several are a question for the user anyway. A lone one would be taken without asking.
        if len(names) == 1 and not several_filters and not _HARNESS_GRADE.fullmatch(names[0]):
            names = []
        own = [*names, "filter", "filtered_resps"] if several_filters else []
        fields = _omit(line, [*own, "arguments"])
        sample = samples.setdefault((item, seen[key]), GradedSample(model, item, {}, fields))
        suffix = f",{line['filter']}" if several_filters else ""
        sample.grades.update({name + suffix: line[name] for name in names})
    return list(samples.values()), []


# Inspect writes a record for each sample and epoch, with a score from each scorer.

_INSPECT_LETTERS = {"C": 1, "P": 0.5, "I": 0, "N": 0}
_INSPECT_WORDS = {"yes": 1, "true": 1, "no": 0, "false": 0}
INSPECT_FIELDS = ("id", "epoch", "input", "target", "metadata", "scores", "error", "invalidation")


def _inspect(log: Record, _: PurePath) -> Log:
    run = log["eval"]
    logged = {(str(each["id"]), each["epoch"]): each for each in log.get("samples") or ()}
    ids, epochs = run["dataset"].get("sample_ids"), run["config"].get("epochs") or 1
    if not logged or (log["status"] != "success" and not ids):
        cause = "an Inspect log without all its samples"
        raise unreadable(f"is {cause}; run the task to its end, without `--no-log-samples`")
    if len(ids or ()) * epochs > 1000 * len(logged):
        raise unreadable("is an Inspect log of a run that had hardly begun; run it to its end")
    # A run that stopped early holds its quickest samples, which are no random part of them all.
    planned = [(str(id), epoch) for id in ids or () for epoch in range(1, epochs + 1)]
    samples = []
    for key in dict.fromkeys([*planned, *logged]):
        sample = logged.get(key, {})
        scores = {} if sample.get("invalidation") else sample.get("scores") or {}
        grades = dict(pair for each in scores.items() for pair in _inspect_grades(*each))
        fields = {name: sample[name] for name in INSPECT_FIELDS[2:] if name in sample}
        samples.append(GradedSample(run["model"], key[0], grades, fields))
    notes = [
        f"The log reports {name} {metric['value']:.4g} for {quoted(score['name'])}"
        + (f", taking the {score['reducer']} of the epochs." if score.get("reducer") else ".")
        for score in (log.get("results") or {}).get("scores", ())
        for name, metric in score["metrics"].items()
        if name in ("accuracy", "mean") and isinstance(metric["value"], int | float)
    ]
    return samples, notes


def _inspect_grades(scorer: str, score: Record) -> Iterable[tuple[str, Any]]:
    """A score as Inspect's metrics count it, but text that they would count as 0 stays text."""
    value = score.get("value")
    parts = value.items() if isinstance(value, dict) else [(None, value)]
    for part, grade in parts:
        number: Any = grade
        if isinstance(grade, str):
            number = _INSPECT_LETTERS.get(grade, _INSPECT_WORDS.get(grade.lower(), grade))
        with suppress(TypeError, ValueError):
            number = float(number)
        yield scorer if part is None else f"{scorer}.{part}", number


# promptfoo writes a result for each test, repeat, provider and prompt.

_PROMPTFOO_FIELDS = ("provider", "prompt", "success", "score", "namedScores")
_PROMPTFOO_ERROR = 2


def _promptfoo_results(content: Any) -> list[Record]:
    """The command nests them twice and the Node library once; JSON Lines hold them bare."""
    while _has(content, "results"):
        content = content["results"]
    is_result = isinstance(content, list) and content and _has(content[0], *_PROMPTFOO_FIELDS)
    return content if is_result else []


def _promptfoo(content: Any, _: PurePath) -> Log:
    results = _promptfoo_results(content)
    # Each pair of a provider and a prompt has its own `promptIdx`.
    providers = [each["provider"].get("label") or each["provider"]["id"] for each in results]
    prompts = [each.get("promptIdx", each["prompt"].get("label")) for each in results]
    prompts_of = defaultdict(set)
    for provider, prompt in zip(providers, prompts, strict=True):
        prompts_of[provider].add(prompt)
    samples = []
    for result, provider, prompt in zip(results, providers, prompts, strict=True):
        own = sorted(prompts_of[provider])
        model = f"{provider}, prompt {own.index(prompt) + 1}" if len(own) > 1 else provider
        # A repeat gets a `testIdx` of its own, so only the variables show that it is one.
        given = (result.get("testCase") or result).get("vars") or {}
        spelled = json.dumps(_omit(given, [n for n in given if n[:2] == "__"]), sort_keys=True)
        item = "test-" + hashlib.sha256(spelled.encode()).hexdigest()[:12]
        ungraded = result.get("error") and not result.get("gradingResult")
        if result.get("failureReason", ungraded and _PROMPTFOO_ERROR) == _PROMPTFOO_ERROR:
            result |= {"success": None, "score": None}
        samples.append(GradedSample(model, item, {"success": result["success"]}, result))
    return samples, []


_FORMATS: list[tuple[FormatName, Callable[[Any], object], Callable[[Any, PurePath], Log]]] = [
    ("lm-eval", _is_lm_eval, _lm_eval),
    ("inspect", lambda log: _has(log, "status", "eval") and _has(log["eval"], "task"), _inspect),
    ("promptfoo", _promptfoo_results, _promptfoo),
]
