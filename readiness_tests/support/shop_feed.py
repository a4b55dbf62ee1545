"""A seeded feed of purchases from three hosts, with nested fields, a weekly rhythm and fields that change each day."""

import random
from datetime import date, timedelta

FIRST_DAY = date(2026, 8, 3)  # A Monday.
HOSTS = ("web-1", "web-2", "web-3")
_TEXT, _NUMBER = {"type": "string"}, {"type": "number"}
SCHEMA = {
    "type": "object",
    "required": ["id", "at"],
    "properties": {
        "id": _TEXT,
        "at": {"type": "string", "format": "date-time"},
        "host": _TEXT,
        "user": _TEXT,
        "status": _TEXT,
        "batch": _TEXT,
        "month": {"type": "integer"},
        "sequence": {"type": "integer"},
        "discount": {"type": ["number", "null"]},
        "timing": {"type": "object", "properties": {"total_ms": _NUMBER, "db_ms": _NUMBER}},
        "items": {"type": "array", "items": {"type": "object", "properties": {"price": _NUMBER}}},
    },
}
CONTRACT_KEYS = {
    "assembled_at": None,
    "codes": {"SLOW": {"level": "warn", "meaning": "The query was slow."}},
    "rules": [{"name": "not-slow", "check": "timing.db_ms < 150", "code": "SLOW"}],
}


def get_day(index):
    return FIRST_DAY + timedelta(days=index)


def make_purchases(day_index, weekday_count=300, seed=0):
    generator, day = random.Random(f"{seed} {day_index}"), get_day(day_index)
    count = round(weekday_count * (0.4 if day.weekday() >= 5 else 1) * 1.01**day_index * generator.gauss(1, 0.05))
    return [
        {
            "id": f"{day}-{index}",
            "at": f"{day}T{generator.randrange(24):02}:{generator.randrange(60):02}:00Z",
            "host": generator.choice(HOSTS),
            "user": f"user-{generator.randrange(100_000)}",
            "status": generator.choices(("paid", "open", "failed"), (80, 15, 5))[0],
            "batch": f"batch-{day_index}",
            "month": day.month,
            "sequence": day_index * 1000 + index,
            "discount": round(generator.uniform(1, 20), 2) if generator.random() < 0.3 else None,
            "timing": {"total_ms": generator.lognormvariate(5.5, 0.6), "db_ms": generator.lognormvariate(3.5, 0.6)},
            "items": [{"price": generator.lognormvariate(3, 1)} for _ in range(generator.randint(1, 3))],
        }
        for index in range(count)
    ]
