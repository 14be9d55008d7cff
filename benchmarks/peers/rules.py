"""What every tool checks: by name, a kind of rule, its column, and what it allows. A null fails only `notNull`."""

from pathlib import Path

# The FAA's: up to five characters, of which the last two may be letters other than I and O.
TAIL_NUMBER = "N[1-9]([0-9]{0,4}|[0-9]{0,3}[A-HJ-NP-Z]|[0-9]{0,2}[A-HJ-NP-Z]{2})"
CARRIERS = ["9E", "AA", "AS", "B6", "DL", "EV", "F9", "FL", "HA", "MQ", "UA", "US", "VX", "WN", "YV"]
RULES = {
    "payments": {  # as in payments.conf
        "repeats": ("unique", ["id"], None),
        "no_email": ("notNull", "email", None),
        "no_amount": ("notNull", "amount", None),
        "no_time": ("notNull", "paid_at", None),
        "emails": ("matches", "email", "[^@]+@[^@]+"),
        "methods": ("oneOf", "method", ["card", "cash", "transfer", "voucher"]),
        "countries": ("oneOf", "country", ["DE", "ES", "FR", "IT", "NL", "PL"]),
        "amounts": ("between", "amount", [0, 500]),
        "items": ("between", "items", [1, 2**31 - 1]),
        "shops": ("length", "shop", 9),
        "mean_amount": ("mean", "amount", 200),
    },
    "flights": {
        "repeats": ("unique", ["year", "month", "day", "carrier", "flight"], None),
        "no_plane": ("notNull", "tailnum", None),
        "no_arrival": ("notNull", "arr_delay", None),
        "planes": ("matches", "tailnum", TAIL_NUMBER),
        "carriers": ("oneOf", "carrier", CARRIERS),
        "airports": ("length", "dest", 3),
        "departures": ("between", "sched_dep_time", [500, 2359]),
        "delays": ("between", "arr_delay", [-75, 600]),
        "mean_air_time": ("mean", "air_time", 100),
    },
}


def rules_for(data):
    """`data` is a file's name or a table's."""
    return RULES[Path(data).stem.partition("-")[0]]


def used_columns(rules):
    listed = (column if kind == "unique" else [column] for kind, column, _ in rules.values())
    return sorted({name for names in listed for name in names})
