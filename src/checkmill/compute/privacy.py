"""Which columns hold personal data, and which values may be printed. In doubt, none is."""

import re
from collections.abc import Collection

_ALWAYS = re.compile(
    r"e?mail|phone|telephone|tel|mobile|fax|msisdn|ssn|passport|iban|password|passwd|secret|token|dob|birth\w*|born"
    r"|salary|wage|income|gender|sex|religion|ethnic\w*|race|diagnos[ie]s|disease"
)
_SPECIAL = re.compile(
    r"(hiv|aids|health|medical|clinical|mental|illness|disorder|symptom|medication|prescription|drug|therapy|icd|blood"
    r"|cancer|covid|diabet\w+|allerg\w+|disab(ility|ilities)|pregnan\w+|vaccin\w+|smok(er|ing)|genetic|biometric"
    r"|religio\w+|faith|belief|caste|racial|nationality|citizenship|immigration|asylum|politic\w+|union|veteran"
    r"|sexual\w*|marital|criminal|conviction|offen[cs]e)s?(status|type|group)?"
)
"""Health, belief, origin and the like. Even their categories say something of the people in the table."""
_PERSONAL = re.compile(
    r"\w*(name|address|email|phone)s?|street|zip|zipcode|postcode|postal|ip|card|login|nick|initials|signature"
    r"|lat|lon|lng|latitude|longitude|nom|prenom|nombre|apellido|имя|фамилия|отчество|фио|телефон|адрес|почта"
)
_PEOPLE = re.compile(
    r"user|person|people|customer|client|employee|staff|patient|student|member|contact|owner|author|manager|agent"
    r"|assignee|reviewer|approver|operator|driver|doctor|teacher|seller|buyer|sender|recipient|rep|salesperson|by|who"
    r"|head|lead|leader|holder|ambassador|cashier|clerk|nurse|supervisor|director|officer|administrator|mayor|guest"
)
_CATEGORIES = re.compile(
    r"status|state|type|kind|category|class|group|segment|tier|level|grade|priority|channel|method|mode|stage|plan"
    r"|country|region|city|currency|language|colou?r|size|unit|brand|product|department|platform|source|species"
)
_CODED = re.compile(
    r"origin|dest|destination|carrier|airport|port|market|locale|lang|outcome|result|reason|flag|action|event|severity"
    r"|rating|risk|condition|phase|season|weekday|env|environment|device|browser|os|format|protocol|payment|medium"
)
"""These are categories if their values look like codes."""
_PERSONAL_VALUE = re.compile(
    r"[^\s@]@[^\s@]+\.\w|^\+[0-9][0-9 ().-]{7,}$|^\(?[0-9]{3}\)?[ .-][0-9]{2,3}[ .-][0-9]{4}$"  # email, phone, SSN
    r"|^([0-9]{1,3}\.){3}[0-9]{1,3}$|^([0-9]{4}[ -]){3}[0-9]{4}$"  # IP address, card
    r"|^[A-Z]{2}[0-9]{2}( ?[A-Z0-9]){11,30}$"  # IBAN
)
_NO_NAME = re.compile(r"[A-Za-z]|[A-Z]?[0-9]{1,3}[A-Z]?|(?i:true|false|yes|no)|\W{0,3}")
"""Two letters may be initials."""
_CODE = re.compile(
    r"[A-Z]{1,3}|(?=.*[0-9])[A-Z0-9]{1,4}"  # four capitals spell many a first name
    rf"|[A-Z0-9]+(_[A-Z0-9]+)+|[a-z][a-z0-9]*([_-][a-z0-9]+)*|{_NO_NAME.pattern}"
)


def words_of(name: str) -> list[str]:
    """`orderID` and `order_id` both give order and id."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_personal_value(text: str) -> bool:
    return bool(_PERSONAL_VALUE.search(text[:320].strip()))


def is_personal(name: str, values: Collection[str]) -> bool:
    """`values` are a sample of the column."""
    words = words_of(name)
    if any(map(is_personal_value, values)) or any(_ALWAYS.fullmatch(w) or _SPECIAL.fullmatch(w) for w in words):
        return True
    if any(map(_CATEGORIES.fullmatch, words)) and not _names_people(words):  # product_name
        return False
    is_about_them = bool(words) and (bool(_CATEGORIES.fullmatch(words[-1])) or words[-1] in ("id", "count"))
    return not is_about_them and (any(map(_PERSONAL.fullmatch, words)) or _names_people(words[-1:]))


def may_be_listed(name: str, values: Collection[str]) -> bool:
    """Any word may be a name or a login, unless the last word of the column's name makes it a category."""
    words = words_of(name)
    if is_personal(name, values) or any(len(value) > 60 or re.search("[0-9]{4}", value) for value in values):
        return False
    if any(map(_CATEGORIES.fullmatch, words[-1:])):
        return True
    harmless = _CODE if any(map(_CODED.fullmatch, words[-1:])) else _NO_NAME
    return not _names_people(words) and all(map(harmless.fullmatch, values))


def _names_people(words: Collection[str]) -> bool:
    return any(_PEOPLE.fullmatch(word) or _PEOPLE.fullmatch(word.removesuffix("s")) for word in words)
