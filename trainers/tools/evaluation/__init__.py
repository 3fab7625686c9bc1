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
from brainforge.trainers.acting.collector import LocalCollector
from brainforge.trainers.data.episodes import GroupEpisodes, join_rows
from brainforge.trainers.tools.evaluation.candidates import candidates_in, parameters_for
from brainforge.trainers.tools.evaluation.run import EvaluationOptions, EvaluationRun
from brainforge.trainers.tools.evaluation.scores import Score, score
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
    """Play each run or ONNX file in the built-in `scene`, the game of `settings`, or the Editor.

    The other arguments are the flags of `brainforge evaluate`.
    """
    if not targets or min(episodes, max_episode_steps) < 1:
        raise UserError("Give a model, and 1 or more for --episodes and --max-episode-steps.")
    settings = with_steady_players(settings.with_seed())
    seed, timeout = settings.env_settings.seed, settings.env_settings.timeout_wait
    candidates = [one for target in targets for one in candidates_in(target, behavior, checkpoints)]
    opponents = candidates_in(against) if against else []
    for file in {file for candidate in candidates + opponents for file in candidate.files}:
        OnnxPolicy(file, seed)  # A bad file is refused before the others have taken their time.
    parameters = parameters_for(candidates + opponents, settings)
    open_game = find_game(settings, scene, side_channels)

    shares = [episodes - episodes // 2, episodes // 2] if against else [episodes]
    # These are kept by side, since a model that is named twice plays the same episodes.
    played: dict[tuple[str, Path], dict[int, GroupEpisodes]] = defaultdict(dict)
    for candidate in dict.fromkeys(candidates):
        logger.info("Playing %s", candidate.source)
        for side, share in enumerate(filter(None, shares)):
            options = EvaluationOptions(share, deterministic, seed, timeout, bool(behavior))
            run = EvaluationRun(options, candidate, *opponents, plays_first_team=side == 0)
            # A new game each time, so that no model inherits another's luck or half-played match.
            with TemporaryDirectory() as logs, open_game(Path(logs)) as pool:
                collector = LocalCollector(pool, max_episode_length=max_episode_steps)
                collector.set_parameters(parameters)
                for key, counted in run.play(collector).items():
                    played[key][side] = counted

    rankings: dict[str, list[Score]] = {name: [] for name, _ in sorted(played)}
    for (name, model), by_side in played.items():
        rankings[name].append(score(model, join_rows([*by_side.values()]), is_match=bool(against)))
        rankings[name].sort(key=lambda score: -score.total_reward)
    return Evaluation(seed, rankings)
