"""Makes the flags of a question from the declarations in mutstore/options.py."""

from collections.abc import Callable
from typing import Any

import click

from mutstore.cli.common_options import OUTPUT_FILE, Command, stacked
from mutstore.options import Option, Options
from mutstore.wording import reworded

plot_option = click.option("--plot", type=OUTPUT_FILE, help="Also draw it, as .png, .svg, .pdf or .html.")


def flags(declared: Options) -> Callable[[Command], Command]:
    return stacked(*(_flag(keyword, option) for keyword, option in declared.items()))


def _flag(keyword: str, option: Option) -> Callable[[Any], Any]:
    name = (option.name or keyword).replace("_", "-")
    about = option.help
    if option.repeats:
        about += " May be repeated."
    if option.default_in_words:
        about += f"  [default: {option.default_in_words}]"
    about = reworded(about)
    if option.kind is bool and option.default:
        return click.option(f"--no-{name}", keyword, flag_value=False, default=True, help=about)
    if option.kind is bool:
        return click.option(f"--{name}", keyword, is_flag=True, help=about)
    kind = click.Choice(option.choices, case_sensitive=False) if option.choices else option.kind
    default = {} if option.default is None else {"default": option.default, "show_default": True}
    return click.option(
        f"--{name}", keyword, type=kind, metavar=option.metavar, multiple=bool(option.repeats), help=about, **default
    )
