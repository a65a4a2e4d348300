"""Answers a query of the ledger, from a running engine or from a checkpoint."""

from streamcost.engine import Engine
from streamcost.engine.labels.scored import BACKTEST, LIVE
from streamcost.engine.ledger.days import DayStore
from streamcost.engine.ledger.excerpt import Excerpt, ExcerptMaker, LedgerQuery
from streamcost.monitor.monitors import Monitors
from streamcost.monitor.status import late_share_of


def excerpt_of(query: LedgerQuery, engine: Engine, monitors: Monitors, store: DayStore | None) -> Excerpt:
    """An excerpt of the live ledger, or of the backtests' if the state has had nothing else."""
    task = engine.task
    task.days.flush()
    by_number = {task.books_number: task.books, LIVE + BACKTEST - task.books_number: task.other_books}
    live, backtest = by_number[LIVE], by_number[BACKTEST]
    number, books = LIVE, live or task.books
    if backtest and engine.assignment.kind != "worker" and not (live and live.coverage.events.any()):
        number, books = BACKTEST, backtest
    maker = ExcerptMaker(engine.config, books, number, late_share_of(engine, monitors))
    excerpt = maker.blank(*engine.assignment.known_ledgers(books), is_backtest=number == BACKTEST)
    return maker.filled(excerpt, store, query) if store else excerpt
