"""`trainnet schema` prints the config format."""

import json

import click

from trainnet.cli import options, output


@click.command(epilog="Example: trainnet schema > trainnet.schema.json")
@options.reporting
def schema(as_json: bool) -> None:
    """Print the config format as JSON Schema, for editors."""
    from trainnet.netcfg.schema import json_schema

    output.say(json.dumps(json_schema(), indent=None if as_json else 2))
