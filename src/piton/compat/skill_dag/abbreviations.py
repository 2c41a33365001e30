"""Commands that read their words as argparse does, for scripts that were written against it."""

import re

import click

# Piton adds these to every verb. They never make another flag's abbreviation ambiguous.
_ADDED = ("--runs-root", "--json")


class Command(click.Command):
    """A flag may be cut short, and a negative number is an argument."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        takes_value = {
            flag: not option.is_flag
            for option in self.get_params(ctx)
            if isinstance(option, click.Option)
            for flag in option.opts
        }
        flags: list[str] = []
        arguments: list[str] = []
        words = iter(args)
        for word in words:
            name, equals, value = word.partition("=")
            flag = _spelled_out(name, takes_value)
            if word == "--":
                arguments += words
            elif flag in takes_value:
                flags.append(flag + equals + value)
                if takes_value[flag] and not equals:
                    if (following := next(words, None)) is None:
                        raise click.UsageError(f"{flag} needs a value.", ctx)
                    flags.append(following)
            elif word.startswith("-") and not re.fullmatch(r"-\d*\.?\d+|-|.* .*", word, re.S):
                flags.append(word)
            else:
                arguments.append(word)
                if isinstance(self, click.Group):
                    arguments += words
        return super().parse_args(ctx, [*flags, "--", *arguments] if arguments else flags)


class Group(Command, click.Group):
    pass


def _spelled_out(name: str, flags: dict[str, bool]) -> str:
    if name in flags or not re.fullmatch(r"--.+", name):
        return name
    fitting = [flag for flag in flags if flag.startswith(name)]
    fitting = [flag for flag in fitting if flag not in _ADDED] or fitting
    return fitting[0] if len(fitting) == 1 else name
