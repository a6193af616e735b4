"""The control groups that limit this process: a container's, or a service's under systemd."""

from contextlib import suppress
from pathlib import Path, PurePath

CGROUP_ROOT = Path("/sys/fs/cgroup")
_MEMBERSHIPS = Path("/proc/self/cgroup")


def read_limits(root: Path, controller: str, *names: str) -> list[list[int]]:
    """The numbers in these files, for this process's group and each one above it that sets a limit.

    Under cgroup v1, `controller` names the hierarchy. Under v2 there is only one, whose name is empty.
    """
    groups, limits = {PurePath()}, []
    with suppress(OSError):
        for line in _MEMBERSHIPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                own = PurePath(path.lstrip("/"))
                groups.update([own, *own.parents])
    for group in groups:
        with suppress(OSError, ValueError):  # "max" means no limit, as does -1
            numbers = [int(word) for name in names for word in (root / controller / group / name).read_text().split()]
            limits += [numbers] if numbers[0] > 0 else []
    return limits
