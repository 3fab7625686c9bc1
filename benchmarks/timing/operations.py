"""Trains, and counts the arithmetic of the matrix products in the programs that XLA compiled.

python -m benchmarks.timing.operations RESULT_FILE ARGUMENTS_OF_TRAIN...

It writes the floating-point operations of all gradient steps, for each agent step.
"""

import math
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from brainforge.cli import main as command_line
from brainforge.config.settings import RunSettings
from brainforge.trainers.runtime.loading import load_tensorflow


def operations_of(module: Any) -> float:
    """Count one minibatch's operations in XLA's HloModuleProto, averaging over branches."""
    computations = {computation.id: computation for computation in module.computations}

    def whole_numbers_in(computation_id: int) -> Iterator[int]:
        for instruction in computations[computation_id].instructions:
            yield from (number for number in instruction.literal.s32s if number > 0)
            for called in instruction.called_computation_ids:
                yield from whole_numbers_in(called)

    def count(computation_id: int) -> float:
        instructions = computations[computation_id].instructions
        shapes = {instruction.id: instruction.shape.dimensions for instruction in instructions}
        total = 0.0
        for instruction in instructions:
            called = sum(map(count, instruction.called_computation_ids))
            operands = [shapes[operand] for operand in instruction.operand_ids]
            results = math.prod(instruction.shape.dimensions)
            match instruction.opcode:
                case "dot":
                    axes = instruction.dot_dimension_numbers.lhs_contracting_dimensions
                    total += 2 * results * math.prod(operands[0][axis] for axis in axes)
                case "convolution":
                    axis = instruction.convolution_dimension_numbers.kernel_output_feature_dimension
                    total += 2 * results * math.prod(operands[1]) / operands[1][axis]
                case "while":  # The loop over minibatches has no fixed length, and counts once.
                    _body, condition = instruction.called_computation_ids
                    total += called * max(whole_numbers_in(condition), default=1)
                case "conditional":
                    total += called / len(instruction.called_computation_ids)
                case _:
                    total += called
        return total

    return count(module.entry_computation_id)


def watch(owner: Any, method: str, observe: Callable[..., None]) -> None:
    original = getattr(owner, method)

    def watched(*arguments: Any) -> Any:
        observe(*arguments)
        return original(*arguments)

    setattr(owner, method, watched)


def main(dumps: Path) -> None:
    os.environ["XLA_FLAGS"] = f"--xla_dump_to={dumps} --xla_dump_hlo_as_proto"
    load_tensorflow(RunSettings())
    from tensorflow.compiler.xla.service.hlo_pb2 import HloProto

    from brainforge.trainers.algorithms import ALGORITHMS
    from brainforge.trainers.runtime.gradient_steps import StepLoop

    minibatches: Counter[str] = Counter()
    blocks: list[int] = []
    watch(StepLoop, "run", lambda loop, _, count, *__: minibatches.update({loop.name: count}))
    for algorithm in set(ALGORITHMS.values()):
        watch(algorithm, "update", lambda _, block, *__: blocks.append(len(block.steps)))
    result, *arguments = sys.argv[1:]
    if failure := command_line(["train", *arguments]):
        raise SystemExit(failure)

    total = 0.0
    for name, count in minibatches.items():
        (dump,) = dumps.glob(f"*{name.lstrip('_')}_*after_optimizations.hlo.pb")
        total += count * operations_of(HloProto.FromString(dump.read_bytes()).hlo_module)
    Path(result).write_text(str(total / sum(blocks)), encoding="utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
