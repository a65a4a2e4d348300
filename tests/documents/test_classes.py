import pytest

from streamcost import Stream
from streamcost.config import config_of
from streamcost.config.classes import MOST_CLASSES
from streamcost.errors import ConfigError
from tests.support.daemon import as_toml
from tests.support.documents import COMMON, TABLE, label_of, spent_on, tickets, toml_of
from tests.support.streams import QuickDriver, quick_run, unlabelled

OPEN = as_toml(COMMON) + "\n[classes]\n"
CLEAN = "class,ham,spam,person\nham,0,9.5,1\nspam,2,0,1\n"


def table_of(folder, content):
    (folder / "costs.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    table = config_of({"classes": {"costs": "costs.csv"}}, folder).classes.costs
    return table.classes, table.actions, table.costs.tolist()


def test_the_action_is_the_cheapest_column_and_only_a_further_one_is_a_flag():
    predictions = quick_run(tickets(400), toml_of("classes")).predictions
    for prediction in predictions[20:]:
        costs = {
            action: sum(chance * TABLE[name][action] for name, chance in prediction.probabilities.items())
            for action in TABLE["login"]
        }
        cheapest, second = sorted(costs.values())[:2]
        assert costs[prediction.action] == pytest.approx(cheapest)
        assert prediction.expected_saving == pytest.approx(second - cheapest)
        assert prediction.flag == (prediction.action == "person")
        assert prediction.probability == max(prediction.probabilities.values())
    assert {prediction.action for prediction in predictions[200:]} == {*TABLE, "person"}
    assert (predictions[0].ready, predictions[0].action) == (False, "person")


def test_without_a_table_classes_are_added_as_they_come_and_a_wrong_one_costs_1():
    late = [{"id": f"n{n}", "text": "hello my voucher coupon", "label": "Gift cards"} for n in range(30)]
    driver = quick_run(events := [*tickets(300), *late], OPEN)
    assert [p.action for p in driver.predictions[-5:]] == ["Gift cards"] * 5
    assert driver.status.ours.spent == sum(
        e["label"] != p.action for e, p in zip(events, driver.predictions, strict=True)
    )
    commonest = max(sum(event["label"] == name for event in events) for name in TABLE)
    assert driver.status.ours.reference == len(events) - commonest


def test_a_prediction_has_the_five_likeliest():
    events = [{"text": f"word{index % 8}", "label": index % 8} for index in range(200)]
    last = quick_run(events, OPEN).predictions[-1]
    assert (len(last.probabilities), next(iter(last.probabilities)), last.action) == (5, "7", "7")


@pytest.mark.parametrize(
    ("one", "other"), [("Billing", " billing"), (7, "7.0"), (True, "TRUE"), ("a", ["a"])]
)
def test_spellings_of_one_name_are_one_class(one, other):
    driver = quick_run([{"text": "hello", "label": label} for label in (one, other)], OPEN)
    assert [account.events for account in driver.status.money.classes.classes.values()] == [2]


@pytest.mark.parametrize(
    ("label", "detail"),
    [("biling", "did you mean 'billing'"), ("person", "is no class"), (["login", "billing"], "use [tags]")],
)
def test_a_label_that_the_table_lacks_is_a_dead_letter(label, detail):
    [letter] = quick_run([{"text": "hello", "label": label}], toml_of("classes")).dead_letters
    assert (letter.reason, detail in letter.detail) == ("bad_label", True)


def test_the_scale_multiplies_the_money_and_the_budget_goes_to_the_dearest():
    events = [event | {"priority": 1 + 9 * (index % 2)} for index, event in enumerate(tickets(900))]
    driver = quick_run(
        events, toml_of("classes", classes={"scale": "priority"}, decision={"max_flag_rate": 0.04})
    )
    pairs = list(zip(events, driver.predictions, strict=True))
    assert driver.status.ours.spent == pytest.approx(
        sum(e["priority"] * spent_on([e], [p]) for e, p in pairs)
    )
    handed_over = [event["priority"] for event, prediction in pairs if prediction.flag]
    assert 20 <= len(handed_over) <= 36
    assert handed_over.count(10) > 0.8 * len(handed_over)


def test_an_event_is_priced_by_the_table_that_decided_it(tmp_path):
    events, dearer = (
        tickets(120),
        {name: {a: 100 * cost for a, cost in row.items()} for name, row in TABLE.items()},
    )
    with QuickDriver(toml_of("classes"), tmp_path) as driver:
        driver.send([*events[:50], *map(unlabelled, events[50:100])])
        driver.restart(toml_of("classes", classes={"costs": dearer}))
        driver.send([*map(label_of, events[50:100]), *events[100:]])
        early, late = (
            spent_on(events[part], driver.predictions[part]) for part in (slice(100), slice(100, None))
        )
        assert driver.status.ours.spent == pytest.approx(early + 100 * late)


def test_the_summary_has_the_dearest_confusions_first():
    with Stream(COMMON | {"classes": {"costs": TABLE}}) as stream:
        predictions = stream.process(events := tickets(300))
        summary = stream.summary()
    confusions = summary["classes"]["confusions"]
    assert [each["spent"] for each in confusions] == sorted(
        (each["spent"] for each in confusions), reverse=True
    )
    for each in confusions:
        pairs = zip(events, predictions, strict=True)
        count = sum((e["label"], p["action"]) == (each["label"], each["action"]) for e, p in pairs)
        assert (each["events"], each["spent"]) == (count, count * TABLE[each["label"]][each["action"]])
    assert sum(each["spent"] for each in confusions) == summary["spent"]
    assert (summary["classes"]["fixed_action"], summary["saved"]) == ("person", 300 - summary["spent"])


@pytest.mark.slow
def test_a_label_that_is_an_id_makes_no_more_than_the_most_classes():
    driver = quick_run([{"text": "hello", "label": f"id{n}"} for n in range(MOST_CLASSES + 50)], OPEN)
    classes = driver.status.money.classes
    assert (len(classes.classes), classes.classes["(others)"].events) == (MOST_CLASSES + 1, 50)
    assert driver.status.ours.spent == MOST_CLASSES + 50


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        "Costs of routing, 2026\nExported,2026-01-05\n\n" + CLEAN + "Total,2,9.5,2\n",
        "class;ham;spam;person;Summe\nham;0 €;9,50 €;1,00 €;10,5\nspam;2 €;- €;1 €;3\n",
        ',"ham", spam ,person,,\n\nham,0,"9,5",1,,\nspam,2.0,0,1,,\n,,,,,\n',
    ],
)
def test_a_table_as_spreadsheets_save_it_is_the_same(tmp_path, content):
    assert table_of(tmp_path, content) == (
        ("ham", "spam"),
        ("ham", "spam", "person"),
        [[0, 9.5, 1], [2, 0, 1]],
    )


@pytest.mark.parametrize(
    "content",
    ['x,a,total\na,(0.5),"1,250"\ntotal,"1,500.5",0', "x;a;total\na;−0,5;1.250\ntotal;1\xa0500,5;0"],
)
def test_a_table_may_have_gains_thousands_and_a_class_that_is_called_total(tmp_path, content):
    assert table_of(tmp_path, content) == (("a", "total"), ("a", "total"), [[-0.5, 1250], [1500.5, 0]])


def test_the_na_of_r_is_no_label_where_the_table_has_no_such_class():
    driver = quick_run([{"text": "hello", "label": "NA"}], toml_of("classes"))
    assert (len(driver.predictions), driver.status.money.classes.events) == (1, 0)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "needs a row that names the actions"),
        (CLEAN.replace("9.5", ""), "has '' as the cost of 'spam' on 'ham'"),
        (CLEAN.replace("9.5", '"1,500"'), "has '1,500' as the cost"),
        ("class;a;b\na;0;1.500\nb;1;0", "has '1.500' as the cost of 'b' on 'a', which may be 1.5 or 1500"),
        (CLEAN.replace("9.5", "9%"), "has '9%' as the cost"),
        (
            CLEAN.replace("9.5", "$9").replace("2", "£2"),
            "has costs in . and .; give them all in one currency",
        ),
        (CLEAN.replace("9.5,", ""), "has 2 costs for 'ham', but 3 actions"),
        (CLEAN + "Ham,0,1,1", "has the class 'ham' twice"),
        (
            "class,login,biling\nlogin,0,1\nbilling,1,0",
            "has a column 'biling' but none for the class 'billing'",
        ),
        (
            "class,a,card lost\na,0,1\ncard_lost,1,0",
            "has a column 'card lost' but none for the class 'card_lost'",
        ),
        ("class,x,y\na,0,1\nb,1,0", "has no column that is named like a row"),
    ],
)
def test_a_table_that_cannot_be_used_names_the_cause(tmp_path, content, message):
    with pytest.raises(ConfigError, match=f"classes.costs: .*costs.csv {message}"):
        table_of(tmp_path, content)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"costs": {"false_negative": 5}}, "whose costs are classes.costs"),
        ({"labels": {"silence": "negative"}}, "is for labels of yes or no"),
        ({"decision": {"max_flag_rate": 0.1}}, "a budget limits further actions"),
        ({"classes": {"scale": "label"}}, "classes.scale uses 'label'"),
    ],
)
def test_a_config_that_cannot_work_names_the_cause(sections, message):
    with pytest.raises(ConfigError, match=message):
        config_of({"classes": {}} | sections)
