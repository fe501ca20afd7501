"""The number that a passage concludes with, when nothing announces it."""

import re
from fractions import Fraction
from itertools import pairwise

from evalplan.protocol.graders.terms import Term, are_rivals, restates, terms_in

SENTENCE_END = re.compile(
    r"\n(?! ?=|or )| (?<=[.!?] )(?<!approx\. )(?<!\b[a-z]\.[a-z]\. )(?!\(?[oO]r\b)"
)
_DIGIT = re.compile(r"\d")
_AFTERTHOUGHT = re.compile(
    r"[\W]{0,6}(?:(?:to |let's |let me |we can |as a |quick |sanity )?(?:double-)?"
    r"(?:check|verify|verification)|note|confidence|i(?:'m| am) \d+% (?:sure|confident)"
    r"|let me know|i hope|hope (?:this|that))\b",
    re.IGNORECASE,
)
_QUESTION = re.compile(r"(?:How|What) [^?]*\?")
_CONCLUSION = re.compile(r"\b(?:so|therefore|thus|hence)\b", re.IGNORECASE)

_DENIED = re.compile(
    r"(?:\b(?:not|cannot|never|than|instead of)|n't|[≠<>≤≥](?<![-=]>))"
    r"(?: think (?:the answer is|it is|it's)| be| equal| equal to| exactly| just)? ?\Z",
    re.IGNORECASE,
)
_DENIED_AFTER = re.compile(r" (?:is|was|would be) (?:not (?:right|correct|the)|wrong|incorrect)")
_NUMBERED = re.compile(r"\b(?:step|part|question|problem|method|equation) #?\(?\Z", re.IGNORECASE)

_SETTING = re.compile(
    r"\b(?:(?<!results )(?<!resulting )in|after|for|over|per|among|amongst|across|during|within"
    r"|every|each|all|the|her|his|their|those|these|from|into|between) \Z",
    re.IGNORECASE,
)
_COUNTED_NOUN = re.compile(r" (?!each|dollars|cents|per|in|a|an|and|total|more)[a-z]|-[a-z]")
_LABEL_BEFORE = re.compile(r"\b(?:out of|(?:on|by|in|of|after) (?i:day|week|month|year|grade)) \Z")
_YEAR = re.compile(r"\b(?:in|by|since) (?:19|20)\d\d\Z")
_ORDINAL = re.compile(r"(?:st|nd|rd|th)\b(?! place| position)")
_NEW_CLAUSE = re.compile(r"[;:]|\b(?:so|and|but|then|therefore|thus|hence|which|it|s?he|they)\b")
_PURPOSE = re.compile(r"\b(?:takes?|took|needs?|costs?)\b.{0,60}\d.{0,40} to [a-z]+ \Z")
_REASON = re.compile(r"(?<!and )(?<!but )\b(?:because|since|given that|assuming|depending|if)\b")


def concluding_number(text: str) -> Fraction | None:
    """Read the last sentence that has a number, passing over checks and notes."""
    afterthought = None
    for sentence in reversed(SENTENCE_END.split(text)):
        if not _DIGIT.search(sentence) or _QUESTION.fullmatch(sentence):
            continue
        if _AFTERTHOUGHT.match(sentence) and not _CONCLUSION.search(sentence):
            afterthought = afterthought or sentence
        elif terms := _quantities(sentence):
            return _main_number(sentence, terms)
    return _main_number(afterthought, _quantities(afterthought)) if afterthought else None


def _quantities(sentence: str) -> list[Term]:
    return [term for term in terms_in(sentence) if not _NUMBERED.search(_before(sentence, term))]


def _main_number(sentence: str, terms: list[Term]) -> Fraction | None:
    terms = [term for term in terms if not _is_denied(sentence, term)]
    if not terms:
        return None
    bold = [index for index, term in enumerate(terms) if term.is_bold]
    index = bold[0] if len(bold) == 1 else _last_in_focus(sentence, terms)
    neighbours = terms[max(0, index - 1) : index + 2]
    if any(are_rivals(sentence, *pair) for pair in pairwise(neighbours)):
        return None
    return terms[index].value


def _last_in_focus(sentence: str, terms: list[Term]) -> int:
    """The last term that is no reason, bracketed remark or setting ("... in 3 days")."""
    last = _before_remarks(sentence, terms)
    for index in range(last, 0, -1):
        previous, term = terms[index - 1], terms[index]
        gap = sentence[previous.end : term.start]
        if " or " in gap and restates(sentence, previous, term):
            continue
        if not _is_setting(sentence, term):
            return index
        if _NEW_CLAUSE.search(gap):
            return last
    return last if _is_setting(sentence, terms[0]) else 0


def _before_remarks(sentence: str, terms: list[Term]) -> int:
    last, depth, in_reason = 0, 0, False
    opens_with_reason = sentence.startswith(("Since ", "Because ", "If ", "As "))
    for index in range(1, len(terms)):
        gap = sentence[terms[index - 1].start : terms[index].start]
        depth = max(0, depth + gap.count("(") - gap.count(")"))
        in_reason = (in_reason or bool(_REASON.search(gap))) and not (
            _CONCLUSION.search(gap) or ": " in gap or (opens_with_reason and ", " in gap)
        )
        inside = sentence[terms[index].start : terms[index].end]
        # The bracket of "(3 + 4) * 2" closes within the term, so it is no remark.
        if depth + inside.count("(") <= inside.count(")") and not in_reason:
            last = index
    return last


def _is_setting(sentence: str, term: Term) -> bool:
    if term.is_equation:
        return False
    before = _before(sentence, term)
    return bool(
        _ORDINAL.match(sentence, term.end)
        or _PURPOSE.search(sentence, max(0, term.start - 120), term.start)
        or _LABEL_BEFORE.search(before)
        or _YEAR.search(before + sentence[term.start : term.end])
        or (_SETTING.search(before) and _COUNTED_NOUN.match(sentence, term.end))
    )


def _is_denied(sentence: str, term: Term) -> bool:
    return bool(_DENIED.search(_before(sentence, term)) or _DENIED_AFTER.match(sentence, term.end))


def _before(sentence: str, term: Term) -> str:
    return sentence[max(0, term.start - 24) : term.start]
