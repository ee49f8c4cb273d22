"""bt doctor: what is installed, what is missing or clashing, and the command that mends it."""

import typer

from toolkit.base import console
from toolkit.cli.options import JsonOption

app = typer.Typer()


@app.command()
def doctor(json: JsonOption = False) -> None:
    """Check the install, and give the command that mends each fault.

    Exits with 1 if the core is broken; a missing extra is no fault.
    """
    from toolkit.evaluation.health import State, check_install

    findings = check_install()
    if json:
        console.print_json({"findings": findings})
    else:
        console.table(("Part", "State", "Detail"), ((f.part, f.state, f.detail) for f in findings))
        for finding in findings:
            if finding.fix:
                console.say(f"\nFor {finding.part}:\n  {finding.fix}")
    raise typer.Exit(int(any(finding.state == State.BROKEN for finding in findings)))
