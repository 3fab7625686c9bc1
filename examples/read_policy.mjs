// Plays a dense JSON policy (docs/export.md), in a browser or in Node.
//
//   const policy = await (await fetch("policy.json")).json();
//   const { continuous, discrete } = act(policy, [0.1, -0.4, 2]);

const clip = (value, limit) => (limit ? Math.max(-limit, Math.min(limit, value)) : value);

/** The last layer's outputs, for an agent's vector observations joined in order. */
export function outputs(policy, observation) {
  const { inputDim, inputMean, inputStd, inputClip, layers } = policy;
  if (observation.length !== inputDim) {
    throw new RangeError(`Expected ${inputDim} inputs, but got ${observation.length}.`);
  }
  let values = Array.from(observation, (x, i) => clip((x - inputMean[i]) / inputStd[i], inputClip));
  layers.forEach(({ weight, bias }, depth) => {
    const inputs = depth ? values.map(Math.tanh) : values;
    values = bias.map((start, row) =>
      inputs.reduce((sum, x, i) => sum + weight[row * inputs.length + i] * x, start),
    );
  });
  return values;
}

/**
 * The most likely actions, and each branch's logits for a game that masks or samples.
 * Without `heads` in the policy, every output is taken as a continuous action.
 */
export function act(policy, observation) {
  const values = outputs(policy, observation);
  const heads = policy.heads ?? [{ type: "continuous", size: values.length }];
  const continuous = [];
  const logits = [];
  let action = 0;
  let branch = 0;
  for (const { type, size = 1, index } of heads) {
    const own = values.splice(0, size);
    if (type === "continuous") {
      action = index ?? action;
      for (const mean of own) continuous[action++] = clip(mean, policy.rl?.actionClip);
    } else {
      branch = index ?? branch;
      logits[branch++] = type === "bernoulli" ? [0, ...own] : own;
    }
  }
  return { continuous, discrete: logits.map((own) => own.indexOf(Math.max(...own))), logits };
}
