"""The command line.

Torch, Arrow and numba take seconds to import, so a command imports what needs them only when it
runs. That keeps ``--help`` quick.
"""

from collections.abc import Sequence

import typer

from deepcross._cli.demo import demo
from deepcross._cli.evaluate import evaluate
from deepcross._cli.explain import explain
from deepcross._cli.export import export
from deepcross._cli.inspect import inspect
from deepcross._cli.predict import predict
from deepcross._cli.process import running
from deepcross._cli.serve import serve
from deepcross._cli.train import train
from deepcross._cli.tune import tune

app = typer.Typer(
    help="Predict click-through rates with Deep & Cross Networks, from a raw log.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
for command in (demo, inspect, train, evaluate, predict, explain, tune, export, serve):
    app.command()(command)
program = typer.main.get_command(app)


def main(args: Sequence[str] | None = None) -> None:
    """Run one command, and exit."""
    with running():
        program(args, prog_name="deepcross")
