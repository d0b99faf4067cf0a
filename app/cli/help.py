"""Plain help, in sections. Rich's tables cut a long flag short on a terminal of 80 columns."""

from collections import defaultdict
from typing import Any

from typer.core import TyperArgument, TyperCommand


class CommandWithSections(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str | None, str | None]]] = defaultdict(list)
        for parameter in self.get_params(ctx):
            if isinstance(parameter, TyperArgument):
                sections["Arguments"].append((parameter.metavar, parameter.help))
            elif record := parameter.get_help_record(ctx):
                sections[getattr(parameter, "rich_help_panel", None) or "Options"].append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)
