"""What programs can count on: each public name with its arguments, and each command with its flags."""

import inspect

import vcprep
from vcprep.cli import cli


def public_interface():
    functions = {name: getattr(vcprep, name) for name in vcprep.__all__}
    return {
        "functions": {
            name: []
            if isinstance(function, type)
            else list(map(_parameter, inspect.signature(function).parameters.values()))
            for name, function in functions.items()
        },
        "commands": {
            name: [" ".join([*option.opts, *getattr(option.type, "choices", ())]) for option in command.params]
            for name, command in cli.commands.items()
        },
    }


def _parameter(parameter):
    return "*, " * (parameter.kind == parameter.KEYWORD_ONLY) + str(parameter.replace(annotation=parameter.empty))
