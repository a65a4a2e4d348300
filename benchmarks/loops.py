"""The plain loops that replay is timed against. Each imports only what it needs, since start-up counts.

python benchmarks/loops.py NAME EVENTS.jsonl PREDICTIONS.jsonl
"""

import json
import sys


def river_loop(model):
    def step(features, label):
        probability = model.predict_proba_one(features).get(True, 0.0)
        model.learn_one(features, label)
        return probability

    return step


def logistic():
    from river import linear_model, preprocessing

    return river_loop(preprocessing.StandardScaler() | linear_model.LogisticRegression())


def with_history():
    """The same, given the sum and mean of each customer's and terminal's amounts over 1, 7 and 30 days."""
    from datetime import datetime, timedelta

    from river import feature_extraction, stats, utils

    aggregates = {
        (key, kind.__name__, days): feature_extraction.Agg(
            "amount", key, utils.TimeRolling(kind, timedelta(days))
        )
        for key in ("customer", "terminal")
        for kind in (stats.Sum, stats.Mean)
        for days in (1, 7, 30)
    }
    learn = logistic()

    def step(event, label):
        features, time = {"amount": event["amount"]}, datetime.fromisoformat(event["time"])
        for name, aggregate in aggregates.items():
            [features[name]] = aggregate.transform_one(event).values()
            aggregate.learn_one(event, t=time)
        return learn(features, label)

    return step


def forest():
    from river import forest

    return river_loop(forest.ARFClassifier(seed=0))


def text():
    from river import feature_extraction, linear_model

    step = river_loop(feature_extraction.TFIDF() | linear_model.LogisticRegression())
    return lambda features, label: step(features["text"], bool(features["acq"]))


def vowpal():
    import vowpalwabbit

    model = vowpalwabbit.Workspace("--loss_function logistic --link logistic --quiet")

    def step(features, label):
        line = " ".join(f"{name}:{value}" for name, value in features.items())
        probability = model.predict(f"| {line}")
        model.learn(f"{1 if label else -1} | {line}")
        return probability

    return step


def main(name, events, predictions):
    step = {each.__name__: each for each in (logistic, with_history, forest, text, vowpal)}[name]()
    with open(events) as lines, open(predictions, "w") as out:
        for line in lines:
            event = json.loads(line)
            event_id, label = event.pop("id"), event.pop("label", 0)
            if name != "with_history":
                event.pop("time", None)
            out.write(json.dumps({"id": event_id, "probability": step(event, bool(label))}) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
