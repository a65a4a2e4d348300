"""The config's keys, with their types and defaults. Those that only a daemon needs are in `daemon`.

docs/reference/config.md says what each is for.
"""

from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, field
from msgspec.structs import replace

from streamcost.config.classes import CostTable
from streamcost.config.daemon import DeskSettings, FileSettings, HttpSettings, KafkaSettings, StateSettings
from streamcost.config.duration import Duration, Span
from streamcost.config.expression import Expression, FieldOrExpression
from streamcost.config.lists import ValueList
from streamcost.config.names import canonical
from streamcost.config.section import Name, Section
from streamcost.config.syntax import Query
from streamcost.errors import ConfigError

Count = Annotated[int, Meta(ge=1, le=2**53)]
Share = Annotated[float, Meta(gt=0, lt=1)]
TimeFields = Name | Annotated[tuple[Name, ...], Meta(min_length=1)]
Word = str | int | bool
Silence = Literal["drop", "negative"]
Policy = Literal["blend", "costing", "bmpm"]
VoterName = Literal["costing", "bmpm", "linear", "trees", "vectors"]

VOTERS: tuple[VoterName, ...] = get_args(VoterName)
"""The voters, in the order of a stored event's or lesson's votes. Part of the state format."""
DEFAULT_COST_FIELDS = ("cost_fn", "cost_fp", "cost_tp", "cost_tn")
MAX_BASELINES = 16
"""The most baselines. Each takes one of the ledger's 64 policies."""
MAX_SPLITS = 4
"""The most fields in `ledger.by`. Each takes a place in every waiting event's row."""
PASS, FLAG = "pass", "flag"
"""The actions of a config without `[actions]`. Part of the state format."""
_MAX_ACTIONS, _MAX_RULES, _MAX_FIELDS = 16, 1_000, 1_000
MAX_TAGS = 200
_MAX_SPANS = _MAX_PLACES = 8
_MAX_ENTITIES = 1_000_000_000
"""The most entities in the history, whose rows are numbered in 31 bits."""


class Timed(Section, frozen=True):
    """A section with a `time`: one field, or several that are joined."""

    @property
    def time_fields(self) -> tuple[str, ...]:
        time: TimeFields | None = getattr(self, "time")  # noqa: B009 - each subclass has its own default.
        return (time,) if isinstance(time, str) else time or ()

    @property
    def time_name(self) -> str:
        """The name of the field that holds the whole time, once it is joined; empty if none is set."""
        return " + ".join(self.time_fields)


class EventSettings(Timed, frozen=True):
    """`[event]`: which fields hold an event's id, time, label and features."""

    id: Name = "id"
    time: TimeFields = "time"
    time_format: Name | None = None
    label: Name = "label"
    positive: tuple[Word, ...] = ()
    negative: tuple[Word, ...] | Literal["*"] = ()
    unlabelled: tuple[Word, ...] = ()
    label_time: Name | None = None
    features: tuple[Name, ...] | None = None
    ignore: tuple[Name, ...] = ()
    text: tuple[Name, ...] = ()
    categories: tuple[Name, ...] = ()
    dates: tuple[Name, ...] = ()
    outcome: tuple[Name, ...] = ()
    private: tuple[Name, ...] = ()
    public: tuple[Name, ...] = ()
    where: Expression | None = None
    blocked: Expression | None = None


class _Costed(Section, frozen=True):
    """A section that has formulas of costs."""

    def stated(self) -> dict[str, Expression]:
        values = {key: getattr(self, key) for key in self.__struct_fields__}
        return {key: value for key, value in values.items() if isinstance(value, Expression)}


class CostSettings(_Costed, frozen=True):
    """`[costs]`: the formulas. One left as None is read from cost_fn, cost_fp, cost_tp or cost_tn."""

    false_negative: Expression | None = None
    false_positive: Expression | None = None
    true_positive: Expression | None = None
    true_negative: Expression | None = None
    importance: Expression | None = None
    tables: dict[str, dict[str, float]] = field(default_factory=dict)


class LabelSource(Timed, frozen=True):
    """One of `[[labels.sources]]`: the layout of a topic of labels. What is unset is as in [event]."""

    topic: Name
    name: Name | None = None
    id: Name | None = None
    label: Name | None = None
    value: Word | None = None
    time: TimeFields | None = None
    where: Expression | None = None
    kind: Literal["report", "verdict"] | None = None


class LabelSettings(Section, frozen=True):
    """`[labels]`: where labels come from, how long events wait for them, and what no label means."""

    wait: Duration = Duration.parse("30d")
    max_waiting: Count = 10_000_000
    silence: Silence | None = None
    silence_flagged: Silence | None = None
    delay: Duration | None = None
    sources: tuple[LabelSource, ...] = ()

    @property
    def topics(self) -> list[str]:
        return list(dict.fromkeys(source.topic for source in self.sources))

    def name_of(self, source: LabelSource) -> str:
        """What a source's labels are recorded under. Those that share a topic are numbered, as "topic:1"."""
        siblings = [each for each in self.sources if each.topic == source.topic]
        if len(siblings) > 1 and source in siblings:
            return source.name or f"{source.topic}:{siblings.index(source) + 1}"
        return source.name or source.topic

    @property
    def report_names(self) -> list[str]:
        """The names of the sources that say what happened. Any other label is then a verdict."""
        default = "report" if len(self.sources) == 1 else "verdict"
        kinds = ((each, each.kind or (default if each.value is None else "report")) for each in self.sources)
        return [self.name_of(source) for source, kind in kinds if kind == "report"]

    @property
    def has_silent_negatives(self) -> bool:
        return "negative" in (self.silence, self.silence_flagged)

    def silence_is_negative(self, *, flagged: bool) -> bool:
        return ((self.silence_flagged if flagged else None) or self.silence) == "negative"


class HistorySettings(Section, frozen=True):
    """`[history]`: the entities to keep statistics for, and the half-lives of those statistics."""

    keys: tuple[Name | tuple[Name, ...], ...] = ()
    """The key fields, each alone or in a pair.

    A pair's length is checked in `conflicts`: msgspec crashes on this union with `tuple[Name, Name]`.
    """
    values: tuple[Name, ...] = ()
    spans: Annotated[tuple[Span, ...], Meta(min_length=1, max_length=_MAX_SPANS)] = tuple(
        map(Span.parse, ("1h", "1d", "7d", "30d"))
    )
    max_entities: Annotated[int, Meta(ge=1, le=_MAX_ENTITIES)] = 5_000_000
    same: tuple[Annotated[tuple[Name, ...], Meta(min_length=2)], ...] = ()
    """Groups of keys that name the same entities, each in another role."""
    places: Annotated[tuple[tuple[Name, Name], ...], Meta(max_length=_MAX_PLACES)] = ()
    """The fields of each place's latitude and longitude."""

    @property
    def place_fields(self) -> list[str]:
        return [name for place in self.places for name in place]

    @property
    def key_fields(self) -> list[str]:
        """The distinct fields that the keys are made of, in canonical spelling."""
        names = (name for key in self.keys for name in ([key] if isinstance(key, str) else key))
        return list(dict.fromkeys(map(canonical, names)))


class Handling(Section, frozen=True, kw_only=True):
    """How often an action may be taken, and whether it hides the event's outcome."""

    max_flag_rate: Share | None = None
    max_flags: Count | None = None
    per: Duration | None = None
    blocks: bool = False
    let_through: Annotated[float, Meta(ge=0, lt=1)] = 0.0


class ActionSettings(Handling, frozen=True):
    """One of `[actions]`: its cost under each label, and its handling."""

    if_positive: Expression
    if_negative: Expression


class Rule(Section, frozen=True):
    """One of `[[rules]]`: a condition that sets an event's action in place of the model."""

    name: Name
    when: Expression
    action: Name
    let_through: bool = True


class DecisionSettings(Handling, frozen=True):
    """`[decision]`: the policy that decides, its targets, and the handling of the single flag."""

    policy: Policy = "blend"
    min_recall: Share | None = None
    audit_rate: Share | None = None
    ask_rate: Share | None = None
    reasons: Annotated[int, Meta(ge=0, le=10)] = 3


class ClassSettings(Section, frozen=True):
    """`[classes]`: the label is one of many classes. Without a table of costs, a wrong one costs 1."""

    costs: CostTable | None = None
    scale: Expression | None = None


class TagSettings(_Costed, frozen=True):
    """One of `[tags]`: a question with two answers. What is unset is as in [costs] and [decision]."""

    label: Name | None = None
    false_negative: Expression | None = None
    false_positive: Expression | None = None
    true_positive: Expression | None = None
    true_negative: Expression | None = None
    max_flag_rate: Share | None = None
    max_flags: Count | None = None
    per: Duration | None = None
    min_recall: Share | None = None


class ModelSettings(Section, frozen=True):
    """`[model]`: which voters the model has, and whether and how it learns."""

    learn: bool = True
    learn_from: Annotated[float, Meta(gt=0, le=1)] = 1.0
    voters: Annotated[tuple[VoterName, ...], Meta(min_length=1)] = VOTERS
    adapt_to_drift: bool = True
    embeddings: Name | None = None


class CostingSettings(Section, frozen=True):
    """`[costing]`: the River learner and the size of the costing ensemble."""

    learner: Name = "logistic"
    parameters: dict[str, Any] = field(default_factory=dict)
    members: Annotated[int, Meta(ge=1, le=200)] = 3


class BmpmSettings(Section, frozen=True):
    """`[bmpm]`: the BMPM voter's bound on negatives, and its solver."""

    beta0: Literal["auto"] | Share = "auto"
    solver: Literal["eigen", "socp"] = "eigen"


class LimitSettings(Section, frozen=True):
    """`[limits]`: the size limits of a record."""

    record_bytes: Count = 8_388_608
    depth: Annotated[int, Meta(ge=1, le=200)] = 32
    fields: Count = 10_000
    text_characters: Count = 4_000_000


class InputSettings(Section, frozen=True):
    """`[input]`: how files and records are written, and the schema registry. What is unset is detected."""

    encoding: Name | None = None
    separator: Annotated[str, Meta(min_length=1, max_length=1)] | None = None
    decimal: Literal[".", ","] | None = None
    header_line: Count | None = None
    sheet: Name | None = None
    time_unit: Duration | None = None
    time_zones: dict[Name, Name] = field(default_factory=dict)
    schema_registry: Name | None = None
    schema_registry_username: Name | None = None
    schema_registry_password: Name | None = None
    schema_registry_cafile: Path | None = None

    def __repr__(self) -> str:
        return "InputSettings(...)"  # It may hold a password.


class OutputSettings(Section, frozen=True):
    """`[output]`: the fields, key and headers that predictions carry, and the currency of figures."""

    copy: tuple[Name, ...] = ()
    key: Name | None = None
    headers: tuple[Name, ...] = ()
    currency: Name | None = None


class LedgerSettings(Section, frozen=True):
    """`[ledger]`: the fields whose values get daily totals of their own, how many, and for how long."""

    by: Annotated[tuple[Name, ...], Meta(max_length=MAX_SPLITS)] = ()
    max_values: Annotated[int, Meta(ge=1, le=100_000)] = 1_000
    keep: Duration = Duration.parse("800d")


class Config(Section, frozen=True):
    """The whole config, with an attribute for each section."""

    name: Name = "streamcost"
    seed: Annotated[int, Meta(ge=0, lt=2**63 - 1)] = 0
    fields: Annotated[dict[Name, Expression], Meta(max_length=_MAX_FIELDS)] = field(default_factory=dict)
    event: EventSettings = EventSettings()
    costs: CostSettings = field(default_factory=CostSettings)
    baselines: Annotated[dict[str, FieldOrExpression], Meta(max_length=MAX_BASELINES)] = field(
        default_factory=dict
    )
    classes: ClassSettings | None = None
    tags: Annotated[dict[Name, TagSettings], Meta(max_length=MAX_TAGS)] = field(default_factory=dict)
    labels: LabelSettings = LabelSettings()
    history: HistorySettings = HistorySettings()
    decision: DecisionSettings = DecisionSettings()
    actions: Annotated[dict[Name, ActionSettings], Meta(max_length=_MAX_ACTIONS)] = field(
        default_factory=dict
    )
    rules: Annotated[tuple[Rule, ...], Meta(max_length=_MAX_RULES)] = ()
    lists: dict[str, ValueList] = field(default_factory=dict)
    output: OutputSettings = OutputSettings()
    ledger: LedgerSettings = LedgerSettings()
    model: ModelSettings = ModelSettings()
    costing: CostingSettings = field(default_factory=CostingSettings)
    bmpm: BmpmSettings = BmpmSettings()
    limits: LimitSettings = LimitSettings()
    input: InputSettings = field(default_factory=InputSettings)
    kafka: KafkaSettings | None = None
    files: FileSettings | None = None
    state: StateSettings = StateSettings()
    http: HttpSettings = HttpSettings()
    desk: DeskSettings | None = None

    def of_tag(self, name: str) -> "Config":
        """The config that asks only this tag's question."""
        tag, decision = self.tags[name], self.decision
        if tag.max_flag_rate or tag.max_flags or tag.per:
            decision = replace(
                decision, max_flag_rate=tag.max_flag_rate, max_flags=tag.max_flags, per=tag.per
            )
        decision = replace(decision, min_recall=tag.min_recall or decision.min_recall)
        return replace(self, tags={}, costs=replace(self.costs, **tag.stated()), decision=decision)

    @property
    def label_fields(self) -> list[str]:
        """The fields in which an event may bring its label."""
        return [self.event.label, *(tag.label for tag in self.tags.values() if tag.label)]

    @property
    def handlings(self) -> dict[str, Handling]:
        """The handling of every action but passing, by the action's name."""
        return {**self.actions} or {FLAG: self.decision}

    @property
    def action_names(self) -> list[str]:
        """The names of all actions. An action's number is its index here, so passing is 0."""
        return [PASS, *(self.actions or [FLAG])]

    @property
    def blocks(self) -> bool:
        return any(handling.blocks for handling in self.handlings.values())

    @property
    def is_measurable(self) -> bool:
        """Whether a live stream can tell what the decisions saved."""
        return all(handling.let_through or not handling.blocks for handling in self.handlings.values())

    def expressions(self) -> dict[str, Expression]:
        """The expressions of actions, classes, tags, rules and baselines by key. None may need the label."""
        found = {
            f"actions.{name}.{key}": getattr(action, key)
            for name, action in self.actions.items()
            for key in ("if_positive", "if_negative")
        }
        found |= {"classes.scale": self.classes.scale} if self.classes and self.classes.scale else {}
        for name, tag in self.tags.items():
            found |= {f"tags.{name}.{key}": cost for key, cost in tag.stated().items()}
        found |= {"event.blocked": self.event.blocked} if self.event.blocked else {}
        found |= {f"rules.{rule.name}": rule.when for rule in self.rules}
        return found | {
            f"baselines.{name}": b.expression for name, b in self.baselines.items() if b.expression
        }

    def conditions(self) -> list[Expression]:
        """The conditions of the rules and baselines, which alone may read the history and the model."""
        baselines = (baseline.expression for baseline in self.baselines.values())
        return [*(rule.when for rule in self.rules), *filter(None, baselines)]

    def queries(self) -> list[Query]:
        """The distinct questions that the rules and baselines ask of the history."""
        return list(dict.fromkeys(query for condition in self.conditions() for query in condition.queries))

    @property
    def label_topics(self) -> list[str]:
        """The topics that are read for labels alone."""
        events = self.kafka.events if self.kafka else None
        return [topic for topic in self.labels.topics if topic != events]

    @property
    def sources_among_events(self) -> list[LabelSource]:
        """The label sources in the events' own topic or file, where their `where` picks them out."""
        events = self.kafka.events if self.kafka else None
        return [source for source in self.labels.sources if source.where and events in (None, source.topic)]

    def require_kafka(self) -> KafkaSettings:
        if self.kafka is None:
            raise ConfigError("the config needs a [kafka] section")
        return self.kafka

    @property
    def consumer_group(self) -> str:
        return self.require_kafka().group or self.name
