"""The way to the GPU code, which is imported only for a job that asks for it."""

from engine.errors import ParameterError
from engine.params import CommonParams
from engine.tree.learner import TreeLearner


def check_device(params: CommonParams) -> None:
    """Raise ParameterError, saying why, if this machine cannot train where `device` asks."""
    if params.device == "cpu":
        return
    try:
        from engine.gpu.runtime import require_gpu
    except ImportError as failure:
        raise ParameterError(
            f'`device` is "cuda", but GPU support is not installed ({failure}). Install boostyard[gpu], or set '
            '`device` to "cpu".'
        ) from None
    require_gpu()


def gpu_learner(params: CommonParams) -> type[TreeLearner]:
    check_device(params)
    from engine.gpu.learner import GpuLearner

    return GpuLearner
