"""`leaktight explain`."""

import sys
from typing import Annotated

import typer

from leaktight.cli.output import write_to_stream
from leaktight.core import Rule, get_rules, validate_choice
from leaktight.core.formatting import format_names

app = typer.Typer()


@app.command()
def explain(
    name: Annotated[
        str | None, typer.Argument(metavar="[RULE]", help="A rule, or a common name such as target-leakage.")
    ] = None,
    show_all: Annotated[bool, typer.Option("--all", help="Explain every rule, as Markdown.")] = False,
) -> None:
    """Explain a rule, or list all rules."""
    if show_all:
        write_to_stream(_render_reference(), sys.stdout, is_for_terminal=False)
    elif name is None:
        width = max(map(len, get_rules())) + 2
        write_to_stream("".join(f"{rule.name:{width}}{rule.summary}\n" for rule in get_rules().values()), sys.stdout)
    else:
        rules = _find_rules(name)
        sections = list(map(_render_rule, rules))
        if len(rules) > 1:
            sections.insert(0, f'"{name}" covers {format_names([rule.name for rule in rules], len(rules))}.\n')
        write_to_stream("\n".join(sections), sys.stdout)


def _find_rules(name: str) -> list[Rule]:
    """Return the rules that have `name` as their name or as an alias. Case and word separators are ignored."""
    rules = get_rules().values()
    valid_names = dict.fromkeys([*get_rules(), *(alias for rule in rules for alias in rule.aliases)])
    normalized_name = validate_choice("rule", "-".join(name.casefold().replace("_", " ").split()), valid_names)
    return [rule for rule in rules if normalized_name in (rule.name, *rule.aliases)]


def _render_rule(rule: Rule) -> str:
    aliases = f" Also known as {format_names(rule.aliases)}." if rule.aliases else ""
    return f"# {rule.name}\n\n{rule.summary}.{aliases}\n\n{rule.explanation}"


def _render_reference() -> str:
    """Return docs/rules.md: an index, then every rule with its headings one level deeper."""
    rules = get_rules().values()
    index = "".join(f"| [`{rule.name}`](#{rule.name}) | {rule.summary} |\n" for rule in rules)
    sections = "".join(f"\n#{_render_rule(rule)}".replace("\n\n## ", "\n\n### ") for rule in rules)
    return (
        "# Rules\n\nThis page is the output of `leaktight explain --all`.\n\n"
        f"| Rule | What went wrong |\n|---|---|\n{index}{sections}"
    )
