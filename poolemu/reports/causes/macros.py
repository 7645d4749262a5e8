"""A job that was held because a $$() could not be filled in from its slot."""

from collections.abc import Iterator

from ...emulator import journal
from ..record import Record
from ..trials import Explanation, Quote, Remedy, with_commands
from ..wording import clip, duration, short


def findings(record: Record, job: str) -> Iterator[Explanation]:
    for event in record.of(journal.MacroUnfilled, job)[-1:]:
        macro, slot = f"$$({event.macro})", short(event.slot)
        is_name = event.macro.isidentifier()
        problem = f"{slot} has no attribute {event.macro}" if is_name else f"it has no value on {slot}"
        cause = f"At {duration(event.at)} the schedd held the job for `{clip(macro)}`: {problem}."
        commands = record.group(job).commands
        line = next(
            (record.command(job, name.removeprefix("my.")) for name in commands if macro in commands[name]),
            None,
        )
        remedies = []
        if line and is_name:
            defaulted = f"$$({event.macro}:none)"
            text = f"Correct the name in {line.place}, or give it a default, as in {defaulted}."
            changed = {
                name: value.replace(macro, defaulted) for name, value in commands.items() if macro in value
            }
            remedies.append(Remedy(text, with_commands(record, job, changed)))
        yield Explanation(cause, tuple(remedies), (Quote(line),) if line else ())
