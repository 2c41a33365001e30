"""The parts of pages that are generated from declarations in the code."""

import re
from functools import cache

from manual import command_tables, field_tables

REGION = re.compile(r"^(<!-- generated: ([\w-]+) -->\n).*?^(<!-- end -->)", re.M | re.S)


@cache
def generated():
    return command_tables.tables() | field_tables.tables()


def refreshed(text):
    return REGION.sub(lambda old: f"{old[1]}\n{generated()[old[2]].strip()}\n\n{old[3]}", text)
