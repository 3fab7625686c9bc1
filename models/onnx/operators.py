"""The ONNX operators that Unity's engines import, for networks that hold a user's own layers."""

import logging
from functools import cache

import onnx

from brainforge.config.errors import UserError

logger = logging.getLogger(__name__)

_IN_EVERY_ENGINE = """
    Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization Cast
    Ceil Clip Concat Constant ConstantOfShape Conv ConvTranspose Cos Cosh DepthToSpace Div Dropout
    Elu Equal Exp Expand Flatten Floor Gather Gemm GlobalAveragePool GlobalMaxPool Greater Identity
    InstanceNormalization LRN LSTM LeakyRelu Less Log LogSoftmax MatMul Max MaxPool Mean Min Mul
    Multinomial Neg NonZero Not OneHot Or PRelu Pad Pow RandomNormal RandomNormalLike RandomUniform
    RandomUniformLike Reciprocal ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Relu Reshape
    Selu Shape Sigmoid Sign Sin Sinh Slice Softmax Softplus SpaceToDepth Split Sqrt Squeeze Sub Sum
    Tan Tanh Tile TopK Transpose Unsqueeze Upsample Where Xor
"""
_FROM_SENTIS = """
    Compress Erf HardSigmoid Hardmax IsNaN ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp
    ReduceSumSquare Scatter Shrink Size Softsign
"""


def check_operators(model: onnx.ModelProto, encoder: str) -> None:
    rare = {node.op_type for node in model.graph.node} - set(_IN_EVERY_ENGINE.split())
    if unknown := rare - set(_FROM_SENTIS.split()):
        raise UserError(
            f"The encoder {encoder} needs {', '.join(sorted(unknown))}, which cannot be exported "
            "to Unity. Build it from other operations."
        )
    if rare:
        _warn_once(encoder, ", ".join(sorted(rare)))


@cache
def _warn_once(encoder: str, operators: str) -> None:
    logger.warning(
        "The encoder %s needs %s, which packages before 3.0 may lack.", encoder, operators
    )
