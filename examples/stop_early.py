"""Trains until the reward is good enough, scores the model, and asks it what it would do."""

import numpy as np

import brainforge


class StopAt(brainforge.Callback):
    def __init__(self, reward: float) -> None:
        self.reward = reward

    def on_summary(self, summary: brainforge.Summary) -> None:
        print(f"step {summary.step}: reward {summary.mean_reward}")
        if summary.mean_reward is not None and summary.mean_reward >= self.reward:
            raise brainforge.StopTraining


result = brainforge.train(scene="ball", run_id="early", seed=1, base_port=0, callbacks=[StopAt(2)])
print(f"{result.ending} with {result.behaviors['Ball'].model}")

score = brainforge.evaluate(result.folder, scene="ball", episodes=20, seed=1, base_port=0)
print(f"it scores {score.behaviors['Ball'].mean_reward:.2f}")

policy = brainforge.load_policy(result.folder)
at_rest = [np.zeros((1, *sensor.shape)) for sensor in policy.spec.observation_specs]
decision = policy.act(at_rest, deterministic=True)
print(f"at rest it sends {decision.continuous[0]}")
print(f"and expects {decision.values['extrinsic'][0]:.2f}")
