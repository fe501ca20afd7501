"""The places where a reply says "this is my answer", and the words that take one back."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from evalplan.protocol.graders.markup import BOX_CLOSE, BOX_OPEN

_ADVERB = r"(?:,? (?:therefore|thus|then|here|now|actually|clearly|still|indeed|probably),?)?"
_VERB = r"(?:is|are|(?:would|should|must|will|has to|seems to|appears to) be|becomes|remains)\b"
_SUBJECT = (
    r"(?: (?:choice|option|letter))?"
    r"(?: to (?:(?!part|step|first|second)[^.\n:=]){1,60}?(?= is|:)"
    r"| for (?:the|this) (?:question|problem)"
    r"|,? \(?(?:in|rounded to) [a-z ]{1,30}?[,)]?)?"
)
_SEPARATOR = r"[\"']? ?(?::-(?= )|[:=→—]|[-–](?= )|-> ?|=> ?|(?=\n))"
_ONLY_A_SPACE = r"(?P<unseparated>)(?= [(\d][\d.,a-j]{0,20}\)?(?:\n|\Z))"
_CUE = re.compile(
    rf"(?P<box>{BOX_OPEN})|(?P<hashes>####+)"
    r"|(?P<noun>answer|ans|option|choice|result|solution|one|letter|statement|response)"
    rf"(?:{_SUBJECT}{_ADVERB}(?:(?P<verb> {_VERB}|'s)(?: ?:)?|{_SEPARATOR})|{_ONLY_A_SPACE})"
    r"|答案[是为:]+"
    r"|(?:i|we)(?:'d|'ll| would| will)? (?P<pick>choose|pick|select|go with)\b:?"
)
_CUE_START = re.compile(
    rf"{BOX_OPEN}|####|ans|option|choice|result|solution|one|letter|statement|response"
    r"|答案|i[ ']|we[ ']"
)
# "The option is" announces nothing; "the correct option is" does.
_DECISIVE = re.compile(r"\b(?:final|correct|corrected|right|best|my|appropriate|likely)[ _]\Z")
_FINAL = re.compile(r"\bfinal[ _](?:\w+ )?\Z")
_NOT_ITS_OWN = re.compile(
    r"(?:\b(?:wrong|incorrect|tempting|naive|mistaken|common|previous|another|other|no|their"
    r"|his|her|intermediate|partial|(?:each|every|per|next|second)(?:[ -]\w+)?) "
    r"|(?:\A|[.\n] ?)(?:if|had|suppose|unless|otherwise)\b[^.\n]*"
    r"(?P<supposed>)|\b(?:(?:some|many|you|one|people) (?:might|may|would|could)|not|don't) "
    r"(?:think|say|assume|guess|believe)(?: that)? the |\b(?:whether|if) the (?:\w+ )?)\Z"
)

_DOUBT = r"(?:maybe|perhaps|possibly|probably|alternatively)"
OR_ELSE = (
    rf"[.,;]?\s?\(?(?:(?:or|and/or|vs\.?)(?: else| even|,? {_DOUBT})?|(?:but |though )?{_DOUBT}"
    r"|(?:but|though|although|or) it (?:could|might|may)(?: also)? be),?"
    r"(?: it's| it is| it could be| also)? "
)
RETRACTION = re.compile(
    r"(?:[.!\n,;—] ?|wait |\?(?:(?<=\d\?)|(?<=\b[a-j]\?)) )"
    r"(?:(?<!\b[a-j]\. )no[,.!] ?|no wait|oops|correction\b|scratch that"
    r"|i meant?\b|i (?:forgot|missed|misread|miscounted|was wrong|made an? (?:mistake|error))"
    r"(?![^.\n]{0,60}\b(?:earlier|previous|before|above))"
    r"|(?:but )?(?:that|this)(?:'s| is| was) (?:wrong|incorrect|not right|not correct)"
    r"|(?:actually|wait),? (?=\(?(?:-?[\d.,]{1,20}|[a-j])\)?(?:[.!\n]|\Z))"
    r"|wait,? (?:that|this) (?:double|counts|ignores|misses|forgets|leaves|can't|cannot|does ?n)"
    r"|on (?:reflection|second thoughts?)|actually,? (?:no\b|it's|it is|it should|the total))",
    re.IGNORECASE,
)
ANY_CUE = re.compile(rf"{BOX_OPEN}|####|\banswer", re.IGNORECASE)

Kind = Literal["box", "hashes", "heading", "sentence", "pick"]


@dataclass(frozen=True)
class Cue:
    """An announcement. What it announces lies in `text[start:end]`, before the next cue."""

    kind: Kind
    is_final: bool
    at: int
    start: int
    end: int


def cues_from_last(text: str) -> Iterator[Cue]:
    """The cues of a plain text, last first, since a later answer replaces an earlier one."""
    lower = text.lower()
    end = len(text)
    for at in reversed([hint.start() for hint in _CUE_START.finditer(lower)]):
        cue = _CUE.match(lower, at)
        if cue is None or cue.end() > end:
            continue
        before = lower[max(0, at - 100) : at]
        kind = _kind(cue, before)
        if kind is not None:
            is_final = kind in ("box", "hashes") or bool(_FINAL.search(before))
            yield Cue(kind, is_final, at, cue.end(), end)
            end = at


def box_content(text: str, cue: Cue) -> str | None:
    """What a box holds, or None if the reply was cut off inside it."""
    close = text.find(BOX_CLOSE, cue.start, cue.end)
    return None if close < 0 else text[cue.start : close].strip()


def _kind(cue: "re.Match[str]", before: str) -> Kind | None:
    if cue["box"]:
        return None if before.endswith((" not ", "(not ")) else "box"
    if cue["hashes"]:
        return "hashes"
    if before[-1:].isascii() and before[-1:].isalpha():
        return None
    noun = cue["noun"]
    names_an_option = noun not in (None, "answer", "ans", "result", "solution")
    if names_an_option and not _DECISIVE.search(before):
        return None
    is_verb = cue["unseparated"] is not None and not before.endswith("\n")  # "she can answer 5"
    if (noun in ("result", "solution") or is_verb) and not _FINAL.search(before):
        return None
    disowned = _NOT_ITS_OWN.search(before)
    if disowned and (disowned["supposed"] is None or "would" in cue[0] or cue["pick"]):
        return None
    if cue["pick"] or names_an_option:
        return "pick"
    return "sentence" if cue["verb"] else "heading"
