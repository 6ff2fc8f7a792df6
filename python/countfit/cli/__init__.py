"""The ``countfit`` command.

To add a command, import its module here: `table_command` puts it in `analyses.COMMANDS`.
"""

from . import analyses, differential, examples, options
from .console import Program

main = Program(
    "countfit",
    commands=[*analyses.COMMANDS, examples.simulate, examples.demo],
    help="Does the negative binomial fit your count table, and does it matter?\n\n"
    "Start with `countfit check`, or see it at work with `countfit demo`.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
options.console(main)

__all__ = ["differential", "main"]
