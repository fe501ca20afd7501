"""The `choice` grader: read the one label that a reply gives as its answer."""

import re
from collections.abc import Sequence
from reprlib import repr as shortened

from evalplan.errors import InputError
from evalplan.protocol.graders.cues import ANY_CUE, RETRACTION, Cue, cues_from_last
from evalplan.protocol.graders.markup import BOX_CLOSE
from evalplan.protocol.graders.mentions import LabelFinder, Mention, finder_for, plain
from evalplan.protocol.graders.reply import own_turn, without_thinking
from evalplan.protocol.graders.result import UNPARSED, Grade
from evalplan.protocol.graders.unannounced import (
    endorsed,
    hedged_mentions,
    is_rejected,
    listed_options,
    unannounced_label,
)

_DEFAULT_LABELS = (tuple("ABCDE"), tuple("12345"))
_LEAD_IN = re.compile(
    r"(?:[\s:\"'(\[<#*•>=—]|[-–](?!\d)|\.\.\.|"
    r"(?:the )?(?:option|choice|letter|number|label|answer)\b"
    r"|(?:most likely|likely|probably|clearly|definitely|obviously|therefore|thus|indeed|actually"
    r"|still|either|both|simply|i think|i believe|it's|it is)\b,?){0,12}",
    re.IGNORECASE,
)
_NO_LABEL = re.compile(
    r"(?:[B-HJ-Z]{1,5}|[A-J]{2,5}|\d+)[).]?(?: ?\n|\Z|(?<=[).]) )"
    r"|(?i:none|neither|cannot|can't|unknown|unclear|all of)\b"
)


def grade_choice(text: str, reference: str, labels: Sequence[str] | None) -> Grade:
    """Score 1 if the reply's answer is the reference's label."""
    expected = reference_label(reference, labels)
    label = read_label(text, finder_for(_labels_for(reference, labels)))
    return UNPARSED if label is None else Grade(float(label == expected), answer=label)


def reference_label(reference: str, labels: Sequence[str] | None) -> str:
    """The label that the reference names, or an InputError."""
    choices = _labels_for(reference, labels)
    label = reference if reference in choices else finder_for(choices).whole(plain(reference))
    if label is None:
        raise InputError(
            f"The reference {shortened(reference)} is not among the labels {', '.join(choices)}. "
            "Give the right option's label, not its text or index"
            + ("." if labels is not None else ", or give the item's own labels.")
        )
    return label


def read_label(reply: str, finder: LabelFinder) -> str | None:
    """The last label that the reply announces, or else the one that it settles on."""
    text = plain(without_thinking(reply))
    if label := finder.whole(text):
        return label
    text = "\n" + own_turn(text, ANY_CUE, finder.pattern)
    for cue in cues_from_last(text):
        start = _after_lead_in(text, cue, finder)
        mention = finder.at(text, start)
        if mention is None:
            if cue.kind != "hashes" and _NO_LABEL.match(text[start : cue.end].strip(BOX_CLOSE)):
                return None
        elif cue.kind != "hashes" or _fills_its_line(text, cue, mention):
            return _unless_withdrawn(text, cue, mention, finder)
    retractions = list(RETRACTION.finditer(text)) if finder.whole("no") is None else []
    corrected = retractions and unannounced_label("\n" + text[retractions[-1].end() :], finder)
    return corrected or unannounced_label(text, finder)


def _after_lead_in(text: str, cue: Cue, finder: LabelFinder) -> int:
    start = cue.start + text.startswith(" ", cue.start)
    if finder.at(text, start):  # a label may look like a lead-in: "both", "(a)", "-1"
        return start
    lead_in = _LEAD_IN.match(text, start, cue.end)
    return lead_in.end() if lead_in else start


def _fills_its_line(text: str, cue: Cue, mention: Mention) -> bool:
    """Tells "#### A" from a heading such as "#### A. Granite"."""
    return text[mention.end : cue.end].partition("\n")[0].strip(" .)") == ""


def _unless_withdrawn(text: str, cue: Cue, mention: Mention, finder: LabelFinder) -> str | None:
    mentions = list(finder.all_in(text))
    if len(mentions) > 1:
        if mention in hedged_mentions(text, mentions):
            return None
        later = [other for other in mentions if other.start >= mention.start]
        if cue.kind != "box" and _opens_a_list(text, cue, later):
            return unannounced_label("\n" + text[cue.start :].lstrip(), finder)
    retraction = RETRACTION.search(text, mention.end) if finder.whole("no") is None else None
    if retraction:
        return unannounced_label("\n" + text[retraction.end() :], finder)
    if cue.kind == "pick" and endorsed(text, mentions):
        return unannounced_label(text, finder)
    return mention.label


def _opens_a_list(text: str, cue: Cue, mentions: list[Mention]) -> bool:
    """Whether "Answer:" heads a review of the options, of which this label is only the first."""
    listed = listed_options(text, mentions)
    if not mentions or mentions[0] not in listed:
        return False
    on_its_own_line = "\n" in text[cue.start : mentions[0].start]
    return on_its_own_line or (len(listed) > 2 and not is_rejected(text, mentions[1]))


def _labels_for(reference: str, labels: Sequence[str] | None) -> tuple[str, ...]:
    if labels is None:
        return _DEFAULT_LABELS[reference.strip().isdigit()]
    if (
        isinstance(labels, str)
        or len(labels) == 0
        or not all(isinstance(label, str) and label.strip() for label in labels)
        or len({label.strip() for label in labels}) < len(labels)
    ):
        raise InputError(
            f"The labels {labels!r} are not a list of different, non-empty strings, "
            "such as ['A', 'B', 'C']."
        )
    return tuple(labels)
