"""The desk's JSON: the queue, a case, and verdicts."""

from http import HTTPStatus
from typing import TYPE_CHECKING
from urllib.parse import urlencode

import msgspec

from streamcost.desk.cases import DeskCase, Filter
from streamcost.desk.verdicts import Ruling, unknown_case
from streamcost.desk.web import WebReply, WebRequest, json_reply
from streamcost.events.records import Fields
from streamcost.serve.bodies import Refusal

if TYPE_CHECKING:
    from streamcost.desk.application import Desk

PAGE, LARGEST_PAGE = 100, 1_000


def filter_of(request: WebRequest) -> Filter:
    """The queue's filter, from a request's parameters."""
    return Filter(*(request.query.get(name, "").strip() for name in Filter._fields))


def list_cases(desk: "Desk", request: WebRequest) -> WebReply:
    limit, offset = max(1, request.number("limit", PAGE, LARGEST_PAGE)), request.number("offset", 0)
    with desk.lookup() as lookup:
        cases, totals = lookup.queue(filter_of(request), limit, offset)
    following = f"/cases?{urlencode(request.query | {'offset': offset + limit})}"
    page = {"total": totals.cases, "next": following if offset + limit < totals.cases else None}
    return json_reply({"cases": list(map(_as_json, cases)), **page})


def show_case(desk: "Desk", request: WebRequest) -> WebReply:
    with desk.lookup() as lookup:
        if (case := lookup.case(request.path[1])) is None:
            raise unknown_case()
        _, others = lookup.linked(case)
    linked = [_as_json(each) | _event(desk, each) | {"shared": each.shared} for each in others]
    costs = {name: {"if_negative": no, "if_positive": yes} for name, no, yes in case.event.costs}
    details = {"costs": costs, "verdicts": case.verdicts, "linked": linked}
    return json_reply(_as_json(case) | _event(desk, case) | details)


def give_verdict(desk: "Desk", request: WebRequest) -> WebReply:
    desk.verdicts.give(ruling := _ruling(desk, request))
    return json_reply({"ids": ruling.ids, "accepted": True})


def take_verdict_back(desk: "Desk", request: WebRequest) -> WebReply:
    desk.verdicts.take_back(ruling := _ruling(desk, request))
    return json_reply({"ids": ruling.ids, "accepted": True})


def pulse(desk: "Desk", request: WebRequest) -> WebReply:
    """The news that an open page asks for every few seconds. Asking renews the claim on its case."""
    if "was" in request.query:  # The reviewer has just typed another name.
        desk.claims.release(request.query["was"])
    with desk.lookup() as lookup:
        case = lookup.case(request.query["id"]) if "id" in request.query else None
        is_open = case is not None and case.state == "open"
        holder = desk.claims.claim(request.reviewer, case.place) if case and is_open else None
        stream = {"open": lookup.open_count(), "stage": lookup.stage(), "obstacle": desk.feed.obstacle()}
    return json_reply({"state": case and case.state, "holder": holder, **stream})


def _ruling(desk: "Desk", request: WebRequest) -> Ruling:
    try:
        ruling = msgspec.json.decode(request.body() or b"{}", type=Ruling)
    except msgspec.ValidationError as error:
        raise Refusal(HTTPStatus.UNPROCESSABLE_ENTITY, "bad_verdict", str(error)) from None
    except (ValueError, RecursionError):
        raise Refusal(HTTPStatus.BAD_REQUEST, "bad_json", "the body is not valid JSON") from None
    if request.path[0] == "cases":
        ruling.ids.insert(0, request.path[1])
    if not ruling.ids:
        raise Refusal(HTTPStatus.UNPROCESSABLE_ENTITY, "bad_verdict", "name the events in `ids`")
    stated = "" if desk.sign_in.user_header else ruling.reviewer.strip()
    ruling.reviewer = stated or request.reviewer or "anonymous"
    return ruling


def _as_json(case: DeskCase) -> Fields:
    figures = {"state": case.state, "stake": case.stake, "age_seconds": case.age}
    return case.prediction | figures | {"verdict": case.verdict, "outcome": case.outcome}


def _event(desk: "Desk", case: DeskCase) -> Fields:
    fields = case.event.fields
    return {"event": None if fields is None else {desk.config.event.id: case.event.id, **fields}}
