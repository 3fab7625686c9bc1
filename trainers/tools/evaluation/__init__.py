"""Plays ONNX models without learning, and says how good they are. Never imports TensorFlow."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from brainforge.config.errors import UserError
from brainforge.config.settings import RunSettings
from brainforge.models.onnx.policy import OnnxPolicy
from brainforge.trainers.acting.collector import LocalCollector
from brainforge.trainers.data.episodes import GroupEpisodes, join_rows
from brainforge.trainers.tools.evaluation.candidates import candidates_in, parameters_for
from brainforge.trainers.tools.evaluation.run import EvaluationOptions, EvaluationRun
from brainforge.trainers.tools.evaluation.scores import Evaluation, Score, score
from brainforge.unity_envs.games import find_game, with_steady_players
from brainforge.unity_envs.wire.side_channels import CustomChannels

logger = logging.getLogger(__name__)


def evaluate(
    targets: Sequence[Path],
    settings: RunSettings,
    scene: str | None,
    side_channels: CustomChannels,
    options: EvaluationOptions,
) -> Evaluation:
    """Play each run or ONNX file in the `scene`, the game of `settings`, or the Editor."""
    episodes, against, checkpoints = options.episodes, options.against, options.checkpoints
    if not targets or min(episodes, options.max_episode_steps) < 1:
        raise UserError("Give a model, and 1 or more for --episodes and --max-episode-steps.")
    settings = with_steady_players(settings.with_seed())
    candidates = [c for t in targets for c in candidates_in(t, options.behavior, checkpoints)]
    seed = settings.env_settings.seed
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
            half = options._replace(episodes=share)
            run = EvaluationRun(half, settings.env_settings, side, candidate, *opponents)
            # A new game each time, so that no model inherits another's luck or half-played match.
            with TemporaryDirectory() as logs, open_game(Path(logs)) as pool:
                collector = LocalCollector(pool, max_episode_length=options.max_episode_steps)
                collector.set_parameters(parameters)
                for key, counted in run.play(collector).items():
                    played[key][side] = counted

    rankings: dict[str, list[Score]] = {name: [] for name, _ in sorted(played)}
    for (name, model), by_side in played.items():
        rankings[name].append(score(model, join_rows([*by_side.values()]), is_match=bool(against)))
        rankings[name].sort(key=lambda score: -score.total_reward)
    return Evaluation(seed, rankings)
