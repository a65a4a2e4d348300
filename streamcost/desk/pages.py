"""The desk's pages, rendered on the server. Their links are relative, so a proxy may add a path."""

import secrets
from http import HTTPStatus
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, quote, urlencode

import jinja2

from streamcost.config.digest import digest_of
from streamcost.config.names import canonical
from streamcost.desk import wording
from streamcost.desk.api import filter_of
from streamcost.desk.cases import DeskCase, Filter
from streamcost.desk.lookup import OPEN_LINKS_SHOWN, OTHER_LINKS_SHOWN
from streamcost.desk.sign_in import NAME_COOKIE, SESSION_COOKIE, SESSION_SECONDS, check_origin
from streamcost.desk.verdicts import LONGEST_NAME, LONGEST_NOTE, unknown_case
from streamcost.desk.web import WebReply, WebRequest, redirect
from streamcost.events.records import Fields
from streamcost.serve.bodies import Refusal

if TYPE_CHECKING:
    from streamcost.desk.application import Desk

ROWS = 50
_YEAR_SECONDS = 365 * 86_400


def _link(page: str, *queries: Fields, **more: object) -> str:
    merged = {name: value for query in (*queries, more) for name, value in query.items()}
    query = urlencode({name: value for name, value in merged.items() if value})
    return f"{page}?{query}" if query else page


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=lambda value: wording.visible(value) if type(value) is str else value,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "age": wording.age,
    "chance": wording.chance,
    "moment": wording.moment,
    "money": wording.money,
    "reason": wording.reason_text,
    "text": wording.value_text,
    "whole": "{:,.0f}".format,
}
_TEMPLATES.globals |= {"link": _link, "canonical": canonical}
_TEMPLATES.globals |= {"rows": ROWS, "longest_name": LONGEST_NAME, "longest_note": LONGEST_NOTE}


def compile_templates() -> None:
    """Compile the pages ahead of their use, so that the first reviewer waits no longer than the rest."""
    for name in _TEMPLATES.list_templates():
        _TEMPLATES.get_template(name)


def queue(desk: "Desk", request: WebRequest) -> WebReply:
    wanted, offset = filter_of(request), request.number("offset", 0)
    with desk.lookup() as lookup:
        if wanted.q and (case := lookup.case(wanted.q)):
            return redirect(_link("case", id=case.key))
        cases, totals = lookup.queue(wanted, ROWS, offset)
        related = lookup.with_key(wanted.q) if wanted.q else []
        context: dict[str, Any] = {
            "cases": cases,
            "related": [case for case in related if case.state != "open"],
            "totals": totals,
            "kinds": sorted({*lookup.kinds(), wanted.action} - {""}),
            "reasons": sorted({*lookup.reasons(), wanted.reason} - {""}),
            "fields": sorted({name for case in cases for name in case.event.fields or ()}),
            "stage": lookup.stage(),
            "open_count": lookup.open_count(),
        }
    holders = desk.claims.holders(but=request.reviewer)
    return _page(desk, request, "queue.html", offset=offset, holders=holders, **context)


def next_case(desk: "Desk", request: WebRequest) -> WebReply:
    """Hand the reviewer the dearest free case within the filter, or else go back to the queue."""
    wanted = filter_of(request)
    with desk.lookup() as lookup:
        if "skip" in request.query and (skipped := lookup.case(request.query["skip"])):
            desk.claims.skip(request.reviewer, skipped.place)
        case = desk.claims.hand_out(request.reviewer, lambda taken: lookup.first(wanted, taken))
    return redirect(
        _link("case", wanted._asdict(), id=case.key) if case else _link("./", wanted._asdict(), done=1)
    )


def case(desk: "Desk", request: WebRequest) -> WebReply:
    with desk.lookup() as lookup:
        if (found := lookup.case(request.query.get("id", ""))) is None:
            raise unknown_case()
        (links, linked), classes, open_count = lookup.linked(found), lookup.classes(), lookup.open_count()
    holder = desk.claims.claim(request.reviewer, found.place) if found.state == "open" else None
    causes = _causes_of(found)
    texts, fields = _texts_and_fields(desk, found, causes)
    return _page(
        desk,
        request,
        "case.html",
        case=found,
        causes=causes,
        texts=texts,
        fields=fields,
        telling={canonical(cause["field"]) for cause in causes},
        links=links,
        linked=linked,
        open_count=open_count,
        classes=classes,
        links_shown=(OPEN_LINKS_SHOWN, OTHER_LINKS_SHOWN),
        holder=holder,
        holders=desk.claims.holders(but=request.reviewer),
        choices=desk.question.choices(found.prediction, found.label),
        is_of_another_config=found.prediction.get("config", "") not in ("", digest_of(desk.config)),
    )


def verdicts(desk: "Desk", request: WebRequest) -> WebReply:
    offset, by = request.number("offset", 0), request.query.get("by", "")
    with desk.lookup() as lookup:
        said, open_count = lookup.latest_verdicts(ROWS + 1, offset, by), lookup.open_count()
    return _page(desk, request, "verdicts.html", said=said, offset=offset, by=by, open_count=open_count)


def sign_in(desk: "Desk", request: WebRequest) -> WebReply:
    check_origin(request)
    form = dict(parse_qsl(request.body().decode(errors="replace")))
    request.reviewer = form.get("name", "").strip()[:LONGEST_NAME]
    if (session := desk.sign_in.session_for(form.get("token", ""))) is None:
        back = form.get("back", "")
        return _page(desk, request, "sign_in.html", HTTPStatus.UNAUTHORIZED, is_wrong=True, back=back)
    secure = "; Secure" if request.header("Origin").startswith("https:") else ""
    cookies = [_cookie(SESSION_COOKIE, session, SESSION_SECONDS, f"; HttpOnly{secure}")]
    if request.reviewer:
        cookies.append(_cookie(NAME_COOKIE, request.reviewer, _YEAR_SECONDS))
    return redirect(_link("case", id=form["back"]) if form.get("back") else "./", *cookies)


def sign_out(desk: "Desk", request: WebRequest) -> WebReply:
    return redirect("./", _cookie(SESSION_COOKIE, "", 0))


def refused(desk: "Desk", request: WebRequest, refusal: Refusal) -> WebReply:
    """A refusal as a page. For lack of a sign-in, that is its form."""
    if refusal.status == HTTPStatus.UNAUTHORIZED:
        request.reviewer, back = request.cookies.get(NAME_COOKIE, ""), request.query.get("id", "")
        return _page(desk, request, "sign_in.html", refusal.status, is_wrong=False, back=back)
    return _page(desk, request, "refused.html", refusal.status, refusal=refusal)


def name_newcomer(request: WebRequest) -> tuple[str, str]:
    """Give a browser a name of its own until its reviewer types one. Returns the header that keeps it."""
    request.reviewer = f"reviewer-{secrets.token_hex(2)}"
    return _cookie(NAME_COOKIE, request.reviewer, _YEAR_SECONDS)


def _causes_of(case: DeskCase) -> list[Fields]:
    """A case's reasons. Those of a tag have its name as `tag`."""
    tags = case.prediction.get("tags", {})
    of_tags = [cause | {"tag": name} for name, tag in tags.items() for cause in tag.get("reasons", ())]
    return of_tags or list(case.prediction.get("reasons", ()))


def _texts_and_fields(desk: "Desk", case: DeskCase, causes: list[Fields]) -> tuple[Fields, Fields]:
    """An event's texts, as lines of pieces of which every second is a telling word, and its other fields."""
    texts, fields, declared = {}, {}, set(map(canonical, desk.config.event.text))
    for name, value in (case.event.fields or {}).items():
        if canonical(name) in declared and value:
            words = [cause["word"] for cause in causes if cause["field"] == name and cause.get("word")]
            lines = wording.value_text(value).expandtabs(4).splitlines()
            texts[name] = [wording.marked(line, words) for line in lines]
        else:
            fields[name] = value
    return texts, fields


def _cookie(name: str, value: str, seconds: int, more: str = "") -> tuple[str, str]:
    return "Set-Cookie", f"{name}={quote(value)}; Max-Age={seconds}; SameSite=Lax{more}"


def _page(
    desk: "Desk", request: WebRequest, name: str, status: HTTPStatus = HTTPStatus.OK, **context: Any
) -> WebReply:
    wanted = filter_of(request)
    html = _TEMPLATES.get_template(name).render(
        context,
        config=desk.config,
        question=desk.question,
        sign_in=desk.sign_in,
        reviewer=request.reviewer,
        obstacle=desk.feed.obstacle(),
        wanted=wanted._asdict(),
        is_filtered=wanted != Filter(),
        is_done="done" in request.query,
        root="../" * (len(request.path) - 1) or "./",
        gist=lambda case: wording.gist(case.event.fields or {}, _causes_of(case), desk.config.event.text),
    )
    return WebReply(html.encode(errors="replace"), status=status)
