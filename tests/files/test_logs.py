import json
import struct
import zlib

import pyarrow as pa
import pytest

import genbound
from genbound.errors import TooLarge
from genbound.files import ReadLimits, read
from tests.files.logs import harness_line, inspect_log, json_lines, promptfoo_log, promptfoo_result
from tests.files.samples import columns_of, info_of, zipped
from tests.refusals import refused


def roles_of(upload):
    return {info.name: info.role for info in upload.columns if info.role not in (None, "answer")}


def test_harness_samples_give_a_grade_for_each_metric_that_is_a_mean(tmp_path):
    lines = [harness_line(n, acc=n % 2, f1=[1, 0], perplexity=-3.5) for n in range(3)]
    path = tmp_path / "org__small" / "samples_quiz_2026-01-01.jsonl"
    path.parent.mkdir()
    path.write_text(json_lines(lines))
    table = columns_of(found := read(path))
    assert found.reading.format == "lm-eval"
    assert roles_of(found) == {"model": "model", "item": "item", "acc": "grade"}
    assert (table["acc"], table["doc.level"]) == ([0, 1, 0], [0, 1, 2])
    assert table["model"] == ["org__small"] * 3
    assert len(set(table["item"])) == 3


def test_each_filter_of_the_harness_has_its_own_column(upload):
    lines = [harness_line(n, f, exact_match=g) for f, g in [("a", 0), ("b", 1)] for n in range(2)]
    table = columns_of(upload(json_lines(lines)))
    assert (table["exact_match,a"], table["exact_match,b"]) == ([0, 0], [1, 1])
    assert "exact_match" not in table


def test_runs_of_the_harness_in_one_file_repeat_their_items(upload):
    lines = [
        harness_line(0, acc=1),
        harness_line(0, acc=0),
        harness_line(0, acc=1) | {"doc_hash": "b"},
    ]
    table = columns_of(upload(json_lines(lines)))
    assert (table["epoch"], table["acc"]) == ([1, 2, 1], [1, 0, 1])
    assert table["item"][0] == table["item"][1] != table["item"][2]


def eval_members(log):
    header = {name: value for name, value in log.items() if name != "samples"}
    members = {"_journal/start.json": {"version": 2, "eval": log["eval"]}, "header.json": header}
    members |= {f"samples/{s['id']}_epoch_{s['epoch']}.json": s for s in log["samples"]}
    return {name: json.dumps(content).encode() for name, content in members.items()}


def zipped_with_zstandard(members):
    """Python lacks this method before 3.14. Inspect packs a long member as several frames."""
    files = directory = b""
    for name, content in members.items():
        packed = b"".join(pa.compress(p, "zstd", asbytes=True) for p in (content[:9], content[9:]))
        sizes = zlib.crc32(content), len(packed), len(content), len(name), 0
        facts = struct.pack("<5H3L2H", 63, 0, 93, 0, 33, *sizes)
        place = struct.pack("<3H2L", 0, 0, 0, 0, len(files))
        directory += b"PK\1\2\x3f\0" + facts + place + name.encode()
        files += b"PK\3\4" + facts + name.encode() + packed
    counts = len(members), len(members), len(directory), len(files)
    return files + directory + b"PK\5\6" + struct.pack("<4H2LH", 0, 0, *counts, 0)


INSPECT_FORMS = {
    "JSON": json.dumps,
    "deflate": lambda log: zipped(**eval_members(log)),
    "Zstandard": lambda log: zipped_with_zstandard(eval_members(log)),
}


@pytest.mark.parametrize("form", INSPECT_FORMS)
def test_inspect_scores_count_as_inspect_counts_them(upload, form):
    log = inspect_log([["C", "I"], ["P", "N"], [True, "no"], ["0.25", None]])
    table = columns_of(found := upload(INSPECT_FORMS[form](log)))
    assert roles_of(found) == {"model": "model", "item": "item", "match": "grade"}
    assert table["match"] == [1, 0, 0.5, 0, 1, 0, 0.25, None]
    assert (table["item"], table["epoch"]) == (list("11223344"), [1, 2] * 4)
    assert table["error.message"] == [None] * 7 + ["provider down"]
    assert (table["model"][0], table["metadata.topic"][0]) == ("org/small", "maths")


@pytest.mark.parametrize("form", INSPECT_FORMS)
def test_samples_that_a_stopped_run_never_reached_have_no_grade(upload, form):
    log = inspect_log([["C"], ["C"], ["I"]]) | {"status": "cancelled"}
    log["samples"].pop()
    assert columns_of(upload(INSPECT_FORMS[form](log)))["match"] == [1, 1, None]
    del log["eval"]["dataset"]["sample_ids"]
    with refused("unreadable", "file", "without all its samples"):
        upload(INSPECT_FORMS[form](log))


def test_each_part_of_a_score_is_a_grade_and_an_unknown_word_is_none(upload):
    found = upload(json.dumps(inspect_log([[{"safe": "C", "kind": "rude"}]])))
    assert list(roles_of(found))[2:] == ["match.safe", "match.kind"]
    assert "'rude'" in info_of(found, "match.kind").not_numbers


def test_a_damaged_or_huge_eval_log_is_refused(upload):
    members = eval_members(inspect_log([["C"]]))
    checksum = struct.pack("<L", zlib.crc32(members["header.json"]))
    with refused("unreadable", "file", "checksum"):
        upload(zipped_with_zstandard(members).replace(checksum, bytes(4)))
    with pytest.raises(TooLarge):
        upload(zipped_with_zstandard(members | {"header.json": bytes(10**6)}), ReadLimits(10**5))


@pytest.mark.parametrize(
    "saved",
    [
        lambda results: json.dumps(promptfoo_log(results)),
        lambda results: json.dumps(promptfoo_log(results)["results"]),
        lambda results: "\n".join(map(json.dumps, results)),
    ],
    ids=["command", "library", "lines"],
)
def test_promptfoo_tells_an_error_from_a_failed_assertion(upload, saved):
    results = [promptfoo_result(n, "abca"[n], ok) for n, ok in enumerate([True, False, None, True])]
    table = columns_of(found := upload(saved(results)))
    assert roles_of(found) == {"model": "model", "item": "item", "success": "grade"}
    assert table["success"] == [True, False, None, True]
    assert (table["epoch"], table["vars.question"]) == ([1, 1, 1, 2], list("abca"))
    assert table["item"][0] == table["item"][3]


def test_each_provider_and_prompt_of_promptfoo_is_a_model(upload):
    results = [promptfoo_result(0, "a", True, name, n) for n, name in enumerate("ppq")]
    table = columns_of(upload(json.dumps(promptfoo_log(results))))
    assert table["model"] == ["p, prompt 1", "p, prompt 2", "q"]
    assert len(set(table["item"])) == 1


@pytest.mark.parametrize("tied_by", [None, "passage"])
def test_only_what_describes_the_question_can_tie_rows_together(upload, tied_by):
    """Each of 40 answers is always right or always wrong, which says nothing of the sampling."""
    lines = []
    for number in range(400):
        word, right = f"word {number % 40}", number % 40 < 30
        doc = {"question": number, "solution": word} | ({tied_by: word[::-1]} if tied_by else {})
        line = {"doc_id": number, "doc": doc, "target": word, "arguments": [], "resps": word[1:]}
        lines.append(line | {"filtered_resps": word[2:], "metrics": ["acc"], "acc": float(right)})
    result = genbound.evaluate(upload(json.dumps(lines)), claims=["accuracy >= 0.7"])
    assert result.passed == (tied_by is None)
    assert ("doc.passage" in result.summary) == (tied_by is not None)
