"""Writes the sections that say how the files are read, and how labels arrive."""

from collections.abc import Sequence

from streamcost.config.duration import Duration
from streamcost.guess.analysis import SampleAnalysis
from streamcost.guess.profile import ColumnProfile
from streamcost.guess.sample import FileSample
from streamcost.guess.times import TimeParser
from streamcost.guess.toml_text import TomlSection
from streamcost.guess.waits import plausible_delay

# What is as usual stays unstated, so that the config also reads files that are written otherwise.
_USUAL = {"encoding": "utf-8", "separator": ",", "decimal": ".", "header_line": 1}
_LEAST_WAIT = Duration.parse("1d")


def input_section(files: Sequence[FileSample], clock: TimeParser, warnings: list[str]) -> TomlSection:
    """Write [input]. One section serves all the files, so it states only what they have in common."""
    section = TomlSection("[input]")
    doubts = [file.decimal_warning for file in files if file.decimal_warning]
    found = {key: {value for file in files for value in file.detected.get(key, ())} for key in _USUAL}
    has_semicolons = ";" in found["separator"]
    for key, values in found.items():
        # Between semicolons, a point is the unusual mark.
        is_usual = values == {_USUAL[key]} and not (key == "decimal" and has_semicolons)
        if len(values) == 1 and not is_usual and not (key == "decimal" and doubts):
            section.set(key, values.pop(), "as found")
    if doubts:
        warnings += doubts
        section.set("# decimal", ".", 'or ",": the file fits both')
    if clock.unit:
        section.set("time_unit", clock.unit, "guess: what one step of the time stands for")
        warnings.append(f"the times are a plain count, taken as steps of {clock.unit}; check input.time_unit")
    for name, offset in clock.zones.items():
        if offset:
            section.set(f"time_zones.{name}", offset, "guess: its commonest meaning")
            warnings.append(
                f"the time zone {name} was taken as {offset}, but may mean another; check input.time_zones"
            )
        else:
            section.set(f"# time_zones.{name}", "+00:00", "its offset from UTC")
            warnings.append(
                f"the time zone {name} is unknown; its records are lost until input.time_zones has it"
            )
    return section


def labels_section(found: SampleAnalysis, warnings: list[str]) -> TomlSection:
    section = TomlSection("[labels]")
    if found.is_silence_negative and found.time is None:
        advice = "give the events a time" if found.late else "fill the blank labels with 0"
        warnings.append(
            f"only positives are marked, and without times a blank never comes to mean no; {advice}"
        )
        if not found.late:
            return section
    if found.is_silence_negative:
        section.set("silence", "negative", "guess: only positives are reported, so no label means no")
    elif found.late and found.question:
        section.set("silence", "drop", "guess: no label means nothing")
    elif found.late:
        section.set("silence", "drop", "guess: no source reports every positive, so no label means nothing")
    delay = _delay(found)
    if delay:
        section.set(
            "delay", str(delay), "guess: the file does not say; labels that come at once flatter a replay"
        )
    if guess := found.wait():
        seen = "nearly all the sampled labels came well within it"
        unseen = "allows for slow labels, which so short an export cannot show"
        section.set("wait", str(guess.wait), f"guess: {unseen if guess.is_extrapolated else seen}")
    elif found.late:
        section.set("wait", "30d", "guess: how long a label takes to come")
        warnings.append(
            "the sample does not show how long labels take, so a replay may get them too early; "
            "check labels.wait"
        )
    elif found.is_silence_negative:
        wait = Duration(max(_LEAST_WAIT, 2 * (delay or 0)))
        section.set("wait", str(wait), "guess: how long a positive takes to be reported")
    return section


def time_setting(column: ColumnProfile) -> str | list[str]:
    return list(column.joined_from) or column.name


def _delay(found: SampleAnalysis) -> Duration | None:
    """A delay for labels that stand in their events' rows, with no time of their own."""
    if found.late or not (found.label or found.question) or found.label_time:
        return None
    first, last = found.time_range
    return plausible_delay(last - first)
