"""For `dask worker --preload service.cluster.preload`: the worker joins only once no job will wait for the compiler."""

from importlib import import_module


def dask_setup(_worker: object) -> None:
    """Imports are late, so that the kernel cache is chosen before any kernel is declared."""
    from service.kernel_cache import prepare_kernel_cache
    from service.settings import Settings

    prepare_kernel_cache(Settings())

    from engine.cluster.warmup import warm_sharing
    from engine.warmup import warm_training
    from service.memory import finish_loading
    from service.tables.scoring import warm_readers

    warm_training()
    warm_sharing()
    warm_readers()
    for job in "training", "scoring":
        import_module(f"service.cluster.{job}")
    finish_loading()
