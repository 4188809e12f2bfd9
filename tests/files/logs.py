"""Small logs with the fields that lm-evaluation-harness, Inspect and promptfoo write."""

import json


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def harness_line(doc_id, filter="none", **metrics):
    return {
        "doc_id": doc_id,
        "doc": {"question": f"question {doc_id}", "level": doc_id % 3},
        "target": "4",
        "arguments": {"gen_args_0": {"arg_0": f"question {doc_id}"}},
        "resps": [["4"]],
        "filtered_resps": ["4"],
        "filter": filter,
        "metrics": list(metrics),
        "doc_hash": f"{doc_id:08x}",
        **metrics,
    }


def inspect_log(scores, model="org/small"):
    """`scores` has a list for each sample, with a value for each epoch. None is an error."""
    samples = [
        {"id": id, "epoch": epoch, "input": f"question {id}", "target": "4"}
        | {"metadata": {"topic": "maths"}, "events": [{"event": "model"}]}
        | (
            {"error": {"message": "provider down"}}
            if value is None
            else {"scores": {"match": {"value": value}}}
        )
        for id, values in enumerate(scores, 1)
        for epoch, value in enumerate(values, 1)
    ]
    dataset = {"sample_ids": list(range(1, len(scores) + 1))}
    run = {"task": "quiz", "model": model, "dataset": dataset, "config": {"epochs": len(scores[0])}}
    return {"version": 2, "status": "success", "eval": run, "samples": samples}


def promptfoo_result(test, question, passed, provider="echo", prompt=0):
    """`passed` is None if the provider failed. A failed assertion is an `error` too."""
    return {
        "testIdx": test,
        "promptIdx": prompt,
        "provider": {"id": provider, "label": ""},
        "prompt": {"raw": question, "label": "{{question}}"},
        "vars": {"question": question},
        "testCase": {"vars": {"question": question}},
        "success": bool(passed),
        "score": int(bool(passed)),
        "namedScores": {},
        "failureReason": {True: 0, False: 1, None: 2}[passed],
        "error": None if passed else "something went wrong",
    }


def promptfoo_log(results):
    return {"evalId": "eval-1", "results": {"version": 3, "results": results, "stats": {}}}
