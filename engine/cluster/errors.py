"""How a cluster fails."""


class ClusterError(Exception):
    """The cluster cannot do the job. The message names the cause and the remedy."""


class WorkerLostError(Exception):
    """A worker has died or is out of reach. The others may be able to go on without it."""
