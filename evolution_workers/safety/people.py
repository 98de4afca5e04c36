"""People in prose: names, addresses, birth dates and account ids, in several languages."""

import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files

from .labels import is_numbered, kind_of
from .signs import Found, Sign, Words, label_before
from .text import Lazy

_UPPER = r"[A-ZÀ-ÖØ-ÞĀ-ſА-ЯЁΑ-Ω]"
_LOWER = r"[a-zß-öø-ÿĀ-ſạ-ỹơưа-яёά-ώ]"
_NOT_A_NAME = (
    r"(?!(?:I|The|An?|And|But|Or|So|It|If|In|On|At|To|For|From|With|My|Your|This|That|There|Not|No"
    r"|Yes|Please|Thanks?|Sorry|Sure|Here|Just|Can|Could|Is|Was|Has|Claude|Codex|Gemini|World|Team"
    r"|All|Everyone|Again|User|Customer|Support|Agent|Assistant|Sir|Madam|Mrs?|Ms|Dr|Herr|Frau|Sie"
    r"|Period|Mono|Street|Avenue|Code|Error|Required|Invalid|Zip|Email|Order)\b)"
)
_WORD = (
    rf"{_NOT_A_NAME}(?:[OD]['’]|Ma?c)?{_UPPER}{_LOWER}{{1,24}}+(?:-{_UPPER}{_LOWER}{{1,24}}+)?"
    r"(?![A-Za-z\d_(]|\.[a-z])"
)
_NEXT = rf" (?:{_UPPER}\. |(?:van|von|de|del|da|di|dos|bin|al|la|der|den) ){{0,2}}{_WORD}"
_NAME = rf"(?P<v>{_WORD}(?:{_NEXT}){{0,3}})"
_FULL_NAME = rf"(?P<v>{_WORD}(?:{_NEXT}){{1,3}})"
_HAN = r"[\u4e00-\u9fff]"
_HAN_NAME = rf"(?P<v>[王李张刘陈杨黄赵吴周徐孙马朱胡郭何林罗郑]{_HAN}{{1,2}})"
_MONTH = r"[^\W\d]{3,10}\.?"
_DATE = (
    rf"\d{{1,4}}[-/.年] ?\d\d?[-/.月] ?\d{{1,4}}日?|{_MONTH} \d\d?(?:st|nd|rd|th)?,? \d{{4}}"
    rf"|\d\d?(?:st|nd|rd|th|er|\.)? (?:of |de )?{_MONTH},? (?:de )?\d{{4}}"
)
_LINK = r"""(?:[ :*"'`#]|\b(?:is|es|est|ist|lautet|é|è|on|el|le|am|em|be|was)\b|[は是为：]){1,12}"""
_SURNAME = Lazy(rf"(?:{_NEXT}){{1,2}}")
_WHOLE_NAME = Lazy(_FULL_NAME)
_NAME_IN_PROSE = Lazy(rf"(?<![\w/.$-]){_NAME}(?![/-])")
_EMAIL_END = Lazy(r"@(?:[\w-]{1,63}+\.){1,8}[A-Za-z]{2,24}+(?![\w:])")
_EMAIL_START = Lazy(r"(?<![\w.+:/\\-])(?:\\n)?([\w.+-]{1,64})\Z")
_FIRST_WORD = Lazy(r"[A-Za-z]*")

# Names that are also words. They count only with their capital, and never by themselves as a cue.
ALSO_WORDS = frozenset(
    "will may mark bill grant chase page long young white black brown green gray grey king hall "  # noqa: SIM905
    "wood hill bell cook price ward rose hope joy faith max min art ray rich frank pat sue rob "
    "jack drew lane park day west north case key list link field stone love best good new "
    "april june august summer dawn sky cash read close ruby rust swift do an he so to le la de "
    "jan julia grace amber aria aurora madison charlotte victoria santiago milan jordan mason "
    "van von der den del da di dos bin al el".split()
)


@cache
def given_names() -> frozenset[str]:
    """Common given names of many countries, in lower case, each up to its first accent."""
    return frozenset(files(__package__).joinpath("given_names.txt").read_text("ascii").split())


def is_full_name(value: str) -> bool:
    return bool(_WHOLE_NAME.re.fullmatch(value))


def full_names(words: Words) -> Iterator[Found]:
    """A common given name with its capital, and any capitalised words after it."""
    text = words.text
    for given in sorted(given_names() & words.distinct):
        for start, _ in words.places(f" {given} "):
            match = _NAME_IN_PROSE.re.match(text, start)
            if match and (" " in match[0] or match[0].lower() not in ALSO_WORDS):
                yield Found("guess", *match.span())


def emails(text: str) -> Iterator[Found]:
    for end in _EMAIL_END.re.finditer(text):
        if start := _EMAIL_START.re.search(text, max(0, end.start() - 66), end.start()):
            yield Found("email", start.start(1), end.end())


def _if_given_name(match: re.Match[str], _cue: int) -> str:
    first = _FIRST_WORD.re.match(match["v"])
    return "name" if first and first[0].lower() in given_names() else ""


def _introduced(match: re.Match[str], cue: int) -> str:
    return "name" if " " in match["v"] else _if_given_name(match, cue) or "guess"


def _if_role(match: re.Match[str], cue: int) -> str:
    text = match.string
    end = len(text[max(0, cue - 4) : cue].rstrip("\\\"':= ")) + max(0, cue - 4)
    label = label_before(text, end)
    is_named = label.startswith("-") or not {":", "="}.isdisjoint(text[end:cue])
    is_role = kind_of(label) in ("person", "name") and label.strip("-").lower() != "name"
    return "guess" if is_named and is_role else ""


def _if_number(match: re.Match[str], _cue: int) -> str:
    return "id" if is_numbered(match["v"]) else ""


SIGNS = (
    Sign(
        "my name is|my name's|full name is|first name is|last name is|surname is|his name is"
        "|her name is|under the name|me llamo|mi nombre es|je m'appelle|mon nom est|ich heiße"
        "|ich heisse|mein name ist|meu nome é|me chamo|mi chiamo|il mio nome è|mijn naam is|ik heet"
        "|jag heter|nazywam się|mam na imię|nama saya|benim adım|tên tôi là|меня зовут",
        rf""":? [*"']{{0,2}}{_NAME}""",
        "name",
    ),
    Sign(
        "my name is|me llamo|je m'appelle|ich heiße",
        r" (?!(?:not|on|in|the|spelled|wrong|mis\w+)\b)(?P<v>[a-z]{2,20}(?: (?!and\b)[a-z]{2,20})?)"
        r"(?=[.,\n\0]| and\b|\Z)",
        "name",
    ),
    Sign("i'm|i am|soy|je suis|ich bin|sou|sono|ik ben", rf" {_NAME}", _introduced),
    Sign(
        "this is|it's|name is|named|call me|hi|hello|hey|dear|thanks|thank you|regards|cheers|hola"
        "|gracias|bonjour|merci|hallo|danke|olá|ciao|ask|tell|cc|ping",
        rf",?[ \n]{_NAME}",
        _if_given_name,
    ),
    Sign(
        "mr|mrs|ms|dr|prof|herr|herrn|frau|sr|sra|señor|señora|monsieur|madame|mme|signor|signora",
        rf"(?<!\d ms)(?<!\dms)(?<![\d_]..)\.? {_NAME}",
        lambda match, cue: "name" if _is_title(match.string[cue : match.start()]) else "",
    ),
    Sign(
        "customer|passenger|patient|colleague|wife|husband|friend|cliente|kunde|kundin|kollege"
        "|kollegin|collègue|on behalf of|requested by|reported by|approved by|reviewed by",
        rf",? {_FULL_NAME}",
        lambda match, cue: "name" if match.string[cue].islower() else "",
    ),
    Sign(
        "asked|said|wrote|complained|phoned|pidió|dijo|a demandé|sagte|schrieb",
        rf"(?<![\w-]){_FULL_NAME} ",
        "guess",
        before=True,
    ),
    # A quoted name, as the value of an option, a variable or a field.
    *(
        Sign(
            "",
            rf"""{quote}(?={_UPPER})(?<=[ =:\\].){_FULL_NAME}(?=\\?{quote}| <|, )""",
            _if_role,
        )
        for quote in "\"'"
    ),
    Sign("我叫|我的名字是|我的姓名是|名字叫", rf"(?P<v>{_HAN}{{2,3}})", "name"),
    Sign("我是", rf"{_HAN_NAME}[，。,]", "name"),
    Sign(
        "私の名前は|名前は|제 이름은",
        r" ?(?P<v>[\u30a1-\u30fc\u4e00-\u9fff ]{2,12}(?=です|と)"
        r"|[가-힣]{2,4}(?=입니다|이에요|예요))",
        "name",
    ),
    Sign(
        "と申します|といいます|さん|様",
        rf"(?<!{_HAN})(?!客|皆|仕|同|多|模|沢|奥|各)"
        rf"(?P<v>{_HAN}{{1,4}}(?: {_HAN}{{1,3}})?)(?<![仕同多模客])",
        "name",
        before=True,
    ),
    Sign(
        "先生|女士",
        _HAN_NAME,
        "name",
        before=True,
    ),
    Sign(
        "born|date of birth|dob|birthday|birthdate|birth date|nacimiento|nací|nacido|nacida"
        "|naissance"
        "|né le|née le|geboren|geburtsdatum|nascimento|生年月日|出生日期|生日|дата рождения",
        rf"(?u){_LINK}?(?P<v>{_DATE})",
        "dob",
    ),
    Sign(
        "user id|userid|username|customer id|customer number|account id|account number|member id"
        "|membership number|passport number|my id|kundennummer|número de cliente|numéro de client"
        "|会員番号|账号",
        rf"(?u){_LINK}(?P<v>(?a:\w[\w.-]{{2,60}}\w))(?![(@])",
        _if_number,
    ),
    Sign(
        "zip|zip code|zipcode|postal code|postcode|plz|código postal|code postal|邮编|郵便番号",
        rf"(?u){_LINK}(?P<v>\d{{3}}-\d{{4}}|\d{{5,6}}(?:-\d{{3,4}})?"
        rf"|[A-Z]\w{{1,3}} \d[A-Z]\w)(?!\d)",
        "address",
    ),
    Sign(
        "my phone|my number|phone number|call me at|call me on|teléfono|téléphone|telefonnummer",
        rf"(?u){_LINK}(?P<v>\+?\(?\d(?:[ ().-]{{0,2}}\d){{6,14}})",
        "phone",
    ),
    Sign(
        "street|st|avenue|ave|road|rd|drive|lane|boulevard|blvd|way|court|place|terrace|parkway",
        r"(?<![\w.:-])(?P<v>\d{1,5}[A-Za-z]?(?: (?:[A-Z][a-z]{1,20}\.?|\d+(?:st|nd|rd|th))){1,3}) ",
        "address",
        before=True,
    ),
    Sign(
        "calle|avenida|rua|via|piazza|rue|ulica|улица",
        rf"(?: (?:de|la|del|da|do|du|des)){{0,2}} (?P<v>{_WORD}(?:{_NEXT}){{0,3}},? \d{{1,4}})"
        r"(?![\d.]\d)",
        lambda match, cue: "" if match.string.startswith("via", cue) else "address",
    ),
    Sign(
        "i live at|my address is|vivo en|mi dirección es|j'habite au|mon adresse est|ich wohne in"
        "|meine adresse ist|meine adresse lautet|住所は|地址是|我住在|мой адрес",
        r"(?u):? ?(?P<v>(?=[^\n\0,.，。\[]{0,40}\d)[\w '’-]{5,60}?)"
        r"(?=です|[\n\0,.，。]| (?:and|y|et|und"
        r"|in) |\Z)",
        "address",
    ),
    Sign(
        "",
        r"/home(?<![\w.]/home)/(?P<v>\w[\w.-]{1,40}+)",
        "login",
    ),
    Sign(
        "",
        r"Users(?<=[/\\]Users)(?<![\w.]{2}/Users)[/\\]{1,2}"
        r"(?P<v>\w[\w.-]{1,40}+)",
        "login",
    ),
)


def _is_title(word: str) -> bool:
    return word.istitle() or len(word) > 4
