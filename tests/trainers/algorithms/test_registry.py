"""An algorithm's facts are declared by its settings class, and the rest of the code reads them."""

from pathlib import Path

import pytest

from brainforge.config.errors import UserError
from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from support.specs import make_behavior, make_brain


def check_fits(stored, wanted, whole):
    brain = make_brain()
    checkpoint = Checkpoint(brain, stored.model_dump(mode="json"), step=0, arrays={})
    checkpoint.check_fits(brain, wanted.model_dump(mode="json"), Path("old.npz"), whole)


def test_algorithms_can_start_from_each_other_only_if_their_actors_are_the_same():
    def fits(stored, wanted):
        try:
            check_fits(make_behavior(stored), make_behavior(wanted), whole=False)
        except UserError:
            return False
        return True

    assert fits("ppo", "poca") and fits("td3", "naf") and fits("ddpg", "td3")
    assert not (fits("ppo", "sac") or fits("sac", "td3") or fits("naf", "poca"))


@pytest.mark.parametrize(
    ("trainer_type", "key", "value"),
    [
        ("ppo", "shared_critic", True),
        ("ppo", "use_critic", False),
        ("ppo", "deviation", "fixed"),
        ("ppo", "normalize_rewards", True),
        ("poca", "normalize_rewards", True),
        ("td3", "twin_critics", False),
    ],
)
def test_a_key_that_shapes_the_weights_cannot_change_on_resuming(trainer_type, key, value):
    stored = make_behavior(trainer_type)
    check_fits(stored, make_behavior(trainer_type, learning_rate=0.5), whole=True)
    with pytest.raises(UserError, match=f"trained with {key}"):
        check_fits(stored, make_behavior(trainer_type, **{key: value}), whole=True)
