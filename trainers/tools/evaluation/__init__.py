"""Plays ONNX models without learning, and says how good they are. Never imports TensorFlow."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from brainforge.config.errors import UserError
from brainforge.config.settings import RunSettings
from brainforge.models.onnx.policy import OnnxPolicy
from brainforge.trainers.tools.evaluation.candidates import contenders_in, parameters_for
from brainforge.trainers.tools.evaluation.run import EvaluationRun, Rules
from brainforge.trainers.tools.evaluation.scores import Score, score
from brainforge.trainers.tools.evaluation.tally import Outcome
from brainforge.unity_envs.games import find_game, with_steady_players
from brainforge.unity_envs.wire.custom_channels import CustomChannels

__all__ = ["Evaluation", "Score", "evaluate"]

logger = logging.getLogger(__name__)

EPISODES, MAX_EPISODE_STEPS = 100, 10_000


@dataclass(frozen=True)
class Evaluation:
    seed: int
    rankings: dict[str, list[Score]]
    """Each behaviour's models, the best first."""

    @property
    def behaviors(self) -> dict[str, Score]:
        """Each behaviour's best model, or its only one."""
        return {name: scores[0] for name, scores in self.rankings.items()}

    def as_dict(self) -> dict[str, Any]:
        best = {name: asdict(score) for name, score in self.behaviors.items()}
        return {"behaviors": best, **asdict(self)}


def evaluate(
    targets: Sequence[Path],
    settings: RunSettings,
    scene: str | None = None,
    *,
    side_channels: CustomChannels = (),
    episodes: int = EPISODES,
    deterministic: bool = False,
    checkpoints: bool = False,
    against: Path | None = None,
    behavior: str | None = None,
    max_episode_steps: int = MAX_EPISODE_STEPS,
) -> Evaluation:
    """Plays each run or ONNX file in the built-in `scene`, the game of `settings`, or the Editor.

    The other arguments are the flags of `brainforge evaluate`.
    """
    if not targets or min(episodes, max_episode_steps) < 1:
        raise UserError("Give a model, and 1 or more for --episodes and --max-episode-steps.")
    settings = with_steady_players(settings.with_seed())
    seed, patience = settings.env_settings.seed, settings.env_settings.timeout_wait
    contenders = [one for target in targets for one in contenders_in(target, behavior, checkpoints)]
    opponents = contenders_in(against) if against else []
    for file in {file for contender in contenders + opponents for file in contender.files}:
        OnnxPolicy(file, seed)  # A bad file is refused before the others have taken their time.
    parameters = parameters_for(contenders + opponents, settings)
    open_game = find_game(settings, scene, side_channels)

    shares = [episodes - episodes // 2, episodes // 2] if against else [episodes]
    # By side, since a model that is named twice, as a run and as a file, plays the same episodes.
    outcomes: dict[tuple[str, Path], dict[int, list[Outcome]]] = defaultdict(dict)
    for contender in dict.fromkeys(contenders):
        logger.info("Playing %s", contender.source)
        for side, share in enumerate(filter(None, shares)):
            rules = Rules(share, max_episode_steps, deterministic, seed, patience, bool(behavior))
            sitting = EvaluationRun(rules, contender, *opponents, plays_first_team=side == 0)
            # A new game each time, so that no model inherits another's luck or half-played match.
            with TemporaryDirectory() as logs, open_game(Path(logs)) as pool:
                pool.set_parameters(parameters)
                for key, played in sitting.play(pool).items():
                    outcomes[key][side] = played

    rankings: dict[str, list[Score]] = {name: [] for name, _ in sorted(outcomes)}
    for (name, model), by_side in outcomes.items():
        played = [outcome for of_side in by_side.values() for outcome in of_side]
        rankings[name].append(score(model, played, is_match=bool(against)))
        rankings[name].sort(key=lambda score: -score.total_reward)
    return Evaluation(seed, rankings)
