"""Seeded jobs with known answers. Each takes a function that asks, and says if it was right."""

import json
import pydoc_data.topics
import re

from benchmarks.serving.interfaces import Question, loads_or_none

_PLACES = ["Bergen", "Cusco", "Dakar", "Hobart", "Kraków", "Lahore", "Quito", "Utrecht", "Windhoek"]
_THINGS = ["copper pipe", "glass jar", "garden hose", "paper lantern", "rubber seal", "tin roof"]
_VALUES = {
    "city": ("The city's name.", _PLACES),
    "destination": ("The city where the journey ends.", _PLACES),
    "item": ("The name of the item, as the user gave it.", _THINGS),
    "language": ("The language to use.", ["Finnish", "Swahili", "Tamil", "Basque"]),
    "room": ("The room of the house.", ["kitchen", "attic", "study", "garage"]),
    "count": ("How many are wanted.", range(2, 90)),
    "days": ("The number of days.", range(2, 30)),
    "degrees": ("The temperature in degrees Celsius.", range(12, 28)),
    "number": ("The reference number.", range(10_000, 99_999)),
}
# A tool's name, its description, and a request whose blanks are its parameters.
_TOOLS = [
    ("get_forecast", "Get the weather forecast.", "What is the {days}-day forecast for {city}?"),
    ("book_train", "Book train seats.", "Book {count} train seats from {city} to {destination}."),
    ("order_supplies", "Order from the warehouse.", "Order {count} of '{item}' for {city}."),
    ("set_thermostat", "Set a room's heating.", "Set the heating in the {room} to {degrees}."),
    ("track_parcel", "Find where a parcel is.", "Where is parcel {number} at the moment?"),
    ("translate_label", "Translate a product label.", "Translate '{item}' into {language}."),
    ("extend_loan", "Extend a library loan.", "Extend my library loan {number} by {days} days."),
    ("rent_bicycles", "Rent bicycles.", "Rent {count} bicycles in {city} for {days} days."),
    ("check_stock", "Count what is in stock.", "How many of '{item}' are in stock in {city}?"),
    ("cancel_invoice", "Cancel an unpaid invoice.", "Please cancel invoice {number}."),
]
_SUBJECTS = ["volcanoes", "chess", "radio", "salt", "maps", "sleep", "canals", "clocks", "moss"]
_FORMS = ["a history of", "a beginner's guide to", "a lecture on", "a long letter about"]
PROSE = " ".join(pydoc_data.topics.topics.values()).split()


def _object(names):
    properties = {
        name: {
            "type": "integer" if isinstance(_VALUES[name][1], range) else "string",
            "description": _VALUES[name][0],
        }
        for name in names
    }
    return {"type": "object", "properties": properties, "required": list(names)}


def _blanks(request):
    return re.findall(r"{(\w+)}", request)


def _offer(rng, chosen):
    """A random revision makes each offer new to a prefix cache."""
    return [
        {
            "type": "function",
            "function": {
                "name": name,
                "description": f"Revision {rng.randrange(1000)}. {description}",
                "parameters": _object(_blanks(request)),
            },
        }
        for name, description, request in chosen
    ]


def _fill(rng, names):
    while True:
        values = {name: rng.choice(_VALUES[name][1]) for name in names}
        if len(set(values.values())) == len(values):
            return values


def _call_job(rng, tool, offered, follow_up):
    name, _, request = tool
    arguments = _fill(rng, _blanks(request))
    text = request.format(**arguments)
    result = json.dumps({"status": "done", "reference": rng.randrange(1000, 9999)})

    def job(ask):
        right = ask(Question(text, 150, offered)).calls == [(name, arguments)]
        if follow_up:
            ask(Question(text, 40, offered, exchange=(name, arguments, result)))
        return right

    return job


def tools(rng):
    """One call among three tools that the server has not seen."""
    while True:
        chosen = rng.sample(_TOOLS, 3)
        yield _call_job(rng, rng.choice(chosen), _offer(rng, chosen), follow_up=False)


def agent(rng):
    """A call, its result and an answer, over one catalogue of ten tools."""
    catalogue = _offer(rng, _TOOLS)
    while True:
        yield _call_job(rng, rng.choice(_TOOLS), catalogue, follow_up=True)


def _extraction(rng, rows):
    names = ["number", "item", "count", "city"]
    records = [_fill(rng, names) for _ in range(rows)]
    line = "Shipment number {number}: item '{item}', count {count}, city {city}."
    text = "\n".join(["Give these shipments as JSON.", *(line.format(**r) for r in records)])
    closed = {"additionalProperties": False}
    array = {"type": "array", "items": _object(names) | closed}
    schema = {"type": "object", "properties": {"shipments": array}, "required": ["shipments"]}
    question = Question(text, 70 * rows, schema=schema | closed)
    return lambda ask: loads_or_none(ask(question).content) == {"shipments": records}


def extract(rng):
    """One record as JSON, under a schema."""
    while True:
        yield _extraction(rng, 1)


def extract_large(rng):
    """Eight records."""
    while True:
        yield _extraction(rng, 8)


def _any_answer(text, max_tokens):
    return lambda ask: bool(ask(Question(text, max_tokens)).content)


def essay_request(rng):
    return f"Write {rng.choice(_FORMS)} {' and '.join(rng.sample(_SUBJECTS, 2))}."


def chat(rng):
    """A hundred tokens of prose."""
    while True:
        yield _any_answer(essay_request(rng), 100)


def _prefills(rng, words):
    while True:
        start = rng.randrange(len(PROSE) - words)
        yield _any_answer(" ".join([f"{start}. Summarise:", *PROSE[start : start + words]]), 1)


def prefill(rng):
    """One token after about 512 new ones."""
    return _prefills(rng, 350)


def prefill_large(rng):
    """One token after about 4,000 new ones."""
    return _prefills(rng, 2700)


WORKLOADS = {
    each.__name__: each
    for each in (tools, agent, extract, extract_large, chat, prefill, prefill_large)
}
# These take so long that a round has a quarter as many.
LARGE = {"extract_large", "prefill_large"}
