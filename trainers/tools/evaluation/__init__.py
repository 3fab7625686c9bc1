"""Plays ONNX models without learning, and says how good they are. Never imports TensorFlow."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from brainforge.config.errors import UserError
from brainforge.config.settings import RunSettings
from brainforge.trainers.acting.collector import LocalCollector
from brainforge.trainers.data.episodes import GroupEpisodes, join_rows
from brainforge.trainers.tools.evaluation.candidates import (
    Candidate,
    ModelFiles,
    candidates_in,
    parameters_for,
)
from brainforge.trainers.tools.evaluation.matches import Pairing, pair_up, ratings
from brainforge.trainers.tools.evaluation.run import (
    EvaluationOptions,
    EvaluationRun,
    EvaluationSetup,
)
from brainforge.trainers.tools.evaluation.scores import Evaluation, Score, score
from brainforge.unity_envs.games import find_game, with_steady_players
from brainforge.unity_envs.steps import Brain
from brainforge.unity_envs.wire.side_channels import CustomChannels

logger = logging.getLogger(__name__)

_Played = dict[tuple[str, Path], list[GroupEpisodes]]  # by behaviour and model
_OpenGame = Callable[[], AbstractContextManager[LocalCollector]]


def evaluate(
    targets: Sequence[Path],
    settings: RunSettings,
    scene: str | None,
    side_channels: CustomChannels,
    options: EvaluationOptions,
) -> Evaluation:
    """Play each run or ONNX file in the `scene`, the game of `settings`, or the Editor."""
    if not targets or min(options.episodes, options.max_episode_steps) < 1:
        raise UserError("Give a model, and 1 or more for --episodes and --max-episode-steps.")
    settings = with_steady_players(settings.with_seed())
    found = (candidates_in(target, options.behavior, options.checkpoints) for target in targets)
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        setup = EvaluationSetup(options, settings.env_settings, ModelFiles(Path(folder)))
        candidates = list(filter(setup.files.keep, dict.fromkeys(chain(*found))))
        opponents = candidates_in(options.against) if options.against else []
        if not (candidates and all(map(setup.files.keep, opponents))):
            raise UserError("The model was deleted before it could be read. Name another.")
        parameters = parameters_for(candidates + opponents, settings)
        open_pool = find_game(settings, scene, side_channels)

        @contextmanager
        def open_game() -> Iterator[LocalCollector]:
            with (
                TemporaryDirectory(ignore_cleanup_errors=True) as logs,
                open_pool(Path(logs)) as pool,
            ):
                collector = LocalCollector(pool, max_episode_length=options.max_episode_steps)
                collector.set_parameters(parameters)
                yield collector

        scores = _score_all(setup, open_game, candidates, *opponents)
    rankings: dict[str, list[Score]] = {name: [] for name, _ in sorted(scores)}
    for (name, _), one in scores.items():
        rankings[name].append(one)
        rankings[name].sort(key=lambda each: (-(each.rating or 0), -each.total_reward))
    return Evaluation(settings.env_settings.seed, rankings)


def _score_all(
    setup: EvaluationSetup,
    open_game: _OpenGame,
    candidates: list[Candidate],
    opponent: Candidate | None = None,
) -> dict[tuple[str, Path], Score]:
    episodes = setup.options.episodes
    scores: dict[tuple[str, Path], Score] = {}
    shares = [episodes - episodes // 2, episodes // 2] if opponent else [episodes]
    for candidate in candidates:
        logger.info("Playing %s", candidate.source)
        played: _Played = defaultdict(list)
        for side, share in enumerate(filter(None, shares)):
            run = EvaluationRun(setup, share, candidate, opponent, side)
            with open_game() as collector:  # A new game, so that no model inherits another's luck.
                for key, counted in run.play(collector).items():
                    played[key].append(counted)
        # The first game has shown whether there are teams.
        if not (scores or opponent) and (pairings := pair_up(candidates, run.brains, setup.files)):
            with open_game() as collector:
                return _play_each_other(setup, collector, pairings, run.brains)
        for (name, model), parts in played.items():
            scores[name, model] = score(model, join_rows(parts), is_match=bool(opponent))
    return scores


def _play_each_other(
    setup: EvaluationSetup, collector: LocalCollector, pairings: list[Pairing], brains: list[Brain]
) -> dict[tuple[str, Path], Score]:
    logger.info("The game has teams, so the models play each other, in %d pairings.", len(pairings))
    counts = Counter(pairing.own for pairing in pairings)
    played: _Played = defaultdict(list)
    owners, results = {}, []
    for pairing in pairings:
        share = math.ceil(setup.options.episodes / counts[pairing.own])
        run = EvaluationRun(setup, share, pairing.own, pairing.rival, pairing.side)
        run.add_brains(brains)
        for key, counted in run.play(collector).items():
            played[key].append(counted)
            owners[key] = pairing.own
            results.append((pairing, counted.results))
        collector.reset()
    rated = ratings(results)
    return {
        key: score(key[1], join_rows(parts), is_match=True, rating=rated[owners[key]])
        for key, parts in played.items()
    }
