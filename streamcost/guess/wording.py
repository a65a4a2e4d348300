"""Recognises the words of decisions, verdicts and disputes, in several languages."""

import unicodedata

from streamcost.guess.classes import tells_of_a_case
from streamcost.masking.names import words_of

# Stems without accents. One of up to three letters has to be the whole word.
_STOPPED = (
    "declin reject refus deny denied block stopp abgelehnt ablehn gesperrt rejet bloqu rechaz deneg recus "
    "rejeit negad rifiut bloccat respint geweigerd weiger afgewezen afgekeurd geblokkeerd nekad odrzuc"
)
_FRAUD = "fraud betrug frod oszust bedrageri stolen bad nok ko"
_APPROVED = (
    "approv accept allow freig genehmig akzept approuv autoris aprob acept aprov aceit liberad accett "
    "goedgekeurd akkoord godkand"
)
_FINE = (
    f"{_APPROVED} legit genuin ok okay good clean clear releas pass valid safe trust whitelist vip exempt "
    "echt"
)
_REVERSED = (
    "revers won win cancel withdr overturn retract revok recover void cleared storn gewonnen zuruckge "
    "widerruf aufgehoben annul gagn retir ganad ganh revert anulad vint ingetrokken"
)
_UPHELD = "lost lose upheld accept confirm verloren perdu perdid persa perso"
_UNDECIDED = (
    "pend review eviden submit respon progress escalat wait queue hold unknown unsure inconclu offen "
    "pruf bearbeit attente cours revision analis"
)
_NEGATIONS = "no non not pas kein keine nicht nao sem sin geen niet"


def says_stopped(text: str) -> bool:
    return _has(text, _STOPPED) and not _has(text, _NEGATIONS)


def says_approved(text: str) -> bool:
    return _has(text, _APPROVED) and not _has(text, _NEGATIONS)


def says_reversed(text: str) -> bool:
    """Whether a dispute's status takes the dispute back, as "won" and "not fraud" do."""
    is_denied = _has(text, _NEGATIONS)
    return _has(text, _FRAUD) if is_denied else _has(text, f"{_REVERSED} legit genuin")


def says_upheld(text: str) -> bool:
    return _has(text, _UPHELD) or tells_of_a_case(text)


def says_undecided(text: str) -> bool:
    return _has(text, _UNDECIDED)


def verdict_of(text: str) -> int | None:
    """The label that a reviewer's words stand for, if they are known.

    >>> [verdict_of(text) for text in ("Refusé", "pas de fraude", "not ok", "released", "pending")]
    [1, 0, 1, 0, None]
    """
    is_bad = _has(text, f"{_FRAUD} {_STOPPED}")
    if is_bad == _has(text, _FINE):
        return None
    return int(is_bad != _has(text, _NEGATIONS))


def _has(text: str, stems: str) -> bool:
    plain = "".join(each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each))
    return any(
        word.startswith(stem) if len(stem) > 3 else word == stem
        for word in words_of(plain)
        for stem in stems.split()
    )
