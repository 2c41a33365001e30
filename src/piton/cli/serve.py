"""`piton serve`."""

from pathlib import Path

import click

from piton.cli.common import Session, as_option, verb
from piton.cli.text import say, warn
from piton.errors import missing_extra


@verb()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="The port, or 0 for any free one (default: 7486 if it is free).",
)
@click.option(
    "--host",
    default="127.0.0.1",
    metavar="ADDRESS",
    help="The address to listen on (default: 127.0.0.1).",
)
@click.option(
    "--token", metavar="TEXT", help="The access token (default: $PITON_TOKEN, or a new one)."
)
@click.option(
    "--allow-host",
    "hosts",
    multiple=True,
    metavar="NAME",
    help="Also accept requests for this host name.",
)
@as_option
def serve(
    session: Session, port: int | None, host: str, token: str | None, hosts: tuple[str, ...]
) -> None:
    """Watch and steer runs from a web page, or over HTTP.

    Whoever has the token can run commands as you. Runs that are started here outlive the server.
    """
    try:
        from piton.web import server
    except ModuleNotFoundError:
        raise missing_extra("web") from None
    from piton.web.site import Site

    def ready(serving: server.Serving) -> None:
        if not serving.loopback:
            warn("other machines can reach this port, and the token travels unencrypted.")
        if session.json:
            session.emit(serving._asdict())
        else:
            note = "" if serving.token else "The page asks for your token. "
            say(f"[serve] {serving.link}", f"[serve] {note}Ctrl-C stops the server, and no run.")

    site = Site(Path.cwd(), session.runs_root, session.by)
    server.serve(site, host=host, port=port, token=token, hosts=hosts, ready=ready)
