from argparse import ArgumentParser, Namespace

from brainforge.flags import add_training_flags, settings_from

SUMMARY = "Train, as mlagents-learn does."
EXAMPLE = "ball.yaml --env Builds/Ball"


def add_arguments(parser: ArgumentParser) -> None:
    add_training_flags(parser)


def run(options: Namespace) -> None:
    settings = settings_from(options)
    from brainforge.api import train

    train(settings, scene=options.scene)
