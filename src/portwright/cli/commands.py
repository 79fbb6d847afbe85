"""The commands, and running the one that was asked for."""

from __future__ import annotations

import os
import sys

import click

from portwright.cli.audit import audit
from portwright.cli.build import build
from portwright.cli.cache import cache
from portwright.cli.check import check
from portwright.cli.completion import VARIABLE, completion, offer_values
from portwright.cli.doctor import doctor
from portwright.cli.env import env
from portwright.cli.explain import explain
from portwright.cli.guard import guard
from portwright.cli.init import init
from portwright.cli.install import install
from portwright.cli.plan import plan
from portwright.cli.publish import publish
from portwright.cli.repair import repair
from portwright.cli.run import run
from portwright.cli.stub import stub
from portwright.cli.support import support
from portwright.cli.test import test
from portwright.cli.why import why


@click.group(
    commands=[
        check,
        build,
        test,
        run,
        env,
        audit,
        repair,
        guard,
        stub,
        why,
        support,
        doctor,
        install,
        init,
        plan,
        publish,
        explain,
        cache,
        completion,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="portwright", message="portwright %(version)s")
def portwright() -> None:
    """Build for Windows and ARM on Linux, and say why native code fails to install or load."""


def dispatch() -> None:
    if VARIABLE in os.environ:
        offer_values(portwright)
    try:
        portwright.main(prog_name="portwright", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except Exception as error:
        from portwright.cli.failing import fail

        fail(error)
