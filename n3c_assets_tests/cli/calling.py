"""Calling a command in this process, which saves the seconds that its imports take."""

from typer.testing import CliRunner

from n3c_assets.cli.main import app


def printed_by(*arguments, status=0):
    """The stdout of a command that raises no error."""
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.stdout
