"""The PromQL that several panels share."""

OWN = 'kind="own"'


def rate(counter, by=""):
    return f"sum{f' by ({by})' if by else ''} (rate(streamcost_{counter}[$__rate_interval]))"


def flag_rate():
    return f"{rate('flags_total')} / ({rate('events_total')} > 0)"


def ledger(figure, matchers, by="policy", window=None):
    """The workers' sum, or its change in a window without those whose ledger was lost in it."""
    series = f"streamcost_ledger_{figure}{{{matchers}}}"
    if window:
        intact = f"sum by (instance) (delta(streamcost_ledger_events{{{OWN}}}[{window}])) >= 0"
        series = f"delta({series}[{window}]) and on (instance) {intact}"
    return f"sum by ({by}) ({series})"


def reference(matchers, window=None):
    """The cheaper fixed answer for the whole stream, which need not be the cheaper for each worker."""
    return f"min by (policy) ({ledger('reference', matchers, 'policy, flag', window)})"


def saved(matchers, window=None):
    return f"{reference(matchers, window)} - {ledger('spent', matchers, window=window)}"


def savings(matchers):
    return f"({saved(matchers)}) / ({reference(matchers)} > 0)"


def caught(among, window=None):
    hits, both = (f'{OWN}, outcome=~"true_positive{other}"' for other in ("", f"|{among}"))
    return f"{ledger('events', hits, window=window)} / ({ledger('events', both, window=window)} > 0)"


def margin(metric, by=""):
    """Half the width of the 95% interval of the workers' sum. Their errors are independent."""
    high, value = (f'streamcost_{metric}{{bound="{bound}"}}' for bound in ("high", "value"))
    return f"sqrt(sum{f' by ({by})' if by else ''} (({high} - ignoring (bound) {value}) ^ 2))"


def if_known(query):
    """Without one worker's share, the sum would pass for the whole."""
    return f"({query}) and on () min(streamcost_ledger_known) == 1"


def if_misses_are_seen(query):
    """A worker whose passed events get no labels gives no count of misses."""
    caught, missed = (
        f'streamcost_ledger_events{{{OWN}, outcome="{o}"}}' for o in ("true_positive", "false_negative")
    )
    return f"({query}) and on () count({caught}) == count({missed})"


def quantiles(histogram, *shares):
    buckets = rate(f"{histogram}_bucket", "le")
    return {f"{share:.0%}": f"histogram_quantile({share}, {buckets})" for share in shares}
