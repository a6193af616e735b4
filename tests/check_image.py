"""The CPU image, built and run with buildah. It takes minutes, so only `make test-image` collects it."""

import json
import os
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.service.harness import Server, refusal, until

ROOT = Path(__file__).parents[1]
USER = 10001


class Buildah:
    """With a store of its own, and no need of a daemon or a container runtime."""

    def __init__(self, folder):
        store = ["--root", folder / "store", "--runroot", folder / "run"]
        self.command = ["env", "BUILDAH_ISOLATION=chroot", "buildah", *store]

    def __call__(self, *arguments):
        return subprocess.run([*self.command, *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    def base_from(self, folder):
        container = self("from", "scratch")
        self("add", container, folder, "/")
        self("config", "--env", "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", container)
        if certificates := os.environ.get("PIP_CERT"):
            self("copy", container, certificates, "/pip.crt")
            self("config", "--env", "PIP_CERT=/pip.crt", container)
        self("commit", "--rm", container, "base")
        return "base"


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    buildah = Buildah(tmp_path_factory.mktemp("buildah"))
    try:
        base = os.environ.get("BASE")
        override = ["--build-arg", f"BASE={buildah.base_from(base) if Path(base).is_dir() else base}"] if base else []
        buildah("build", "--format", "docker", *override, "-f", ROOT / "docker/Dockerfile", "-t", "boostyard", ROOT)
        buildah("from", "--pull-never", "--name", "boostyard", "boostyard")
        buildah("config", "--volume", "/data-", "boostyard")  # or buildah may mount its own over the one it is given
        yield buildah
    finally:
        buildah("rm", "--all")
        buildah("rmi", "--all", "--force")


class Container(Server):
    """The image's own command on the host's loopback, with nowhere to write but its volume."""

    def __init__(self, buildah, folder, **variables):
        super().__init__(folder / "data", api_key="test-key", host="127.0.0.1", threads=2)
        self.data_dir.mkdir()
        os.chown(self.data_dir, USER, 0)
        (empty := folder / "empty").mkdir()
        self.config = json.loads(buildah("inspect", "--type", "image", "boostyard"))["Docker"]["config"]
        variables |= self.environment | {"BOOSTYARD_PORT": self.port}
        options = [f"--env={name}={value}" for name, value in variables.items()]
        options += [f"--volume={self.data_dir}:/data", f"--volume={empty}:/tmp:ro", f"--volume={empty}:/var/tmp:ro"]
        self.run = [*buildah.command, "run", *options, "boostyard", "--"]

    def start(self):
        command = [*self.run, *self.config["Entrypoint"], *self.config["Cmd"]]
        self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        until(self._is_ready, seconds=900)

    def server(self):
        inside = psutil.Process(self.process.pid).children(recursive=True)
        return next(process for process in inside if process.name() == "boostyard")

    def __exit__(self, *failure):
        self.server().terminate()  # buildah would kill it outright
        self.process.wait(30)
        super().__exit__(*failure)

    def is_healthy(self):
        _, *command = self.config["Healthcheck"]["Test"]
        return subprocess.run([*self.run, *command], stdin=subprocess.DEVNULL, check=False).returncode == 0

    def kernels(self):
        return machine_code(self.data_dir / "kernels")

    def train_and_predict(self):
        dataset = self.upload((ROOT / "examples/houses.csv").read_bytes())
        house = {"rooms": 3, "district": "harbour", "built": None, "garden": True}
        for booster in "gbtree", "gblinear":
            model = self.train(dataset, label="price", params={"booster": booster})["model"]
            small, large = self.predict(model, [house | {"area": 50}, house | {"area": 150}])["predictions"]
            assert 0 < small < large


def machine_code(cache):
    return {file.relative_to(cache): file.read_bytes() for file in cache.rglob("*.nbc")}


@pytest.fixture(scope="module")
def prebuilt(buildah):
    kernels = machine_code(Path(buildah("mount", "boostyard"), "opt/boostyard/kernels"))
    assert kernels
    return kernels


def test_it_trains_and_predicts_unprivileged_without_compiling(buildah, prebuilt, tmp_path):
    container = Container(buildah, tmp_path)
    assert not container.is_healthy()
    with container:
        assert container.is_healthy()
        assert set(container.server().uids()) == {USER}
        refusal(container.get("/v1/models", headers={"authorization": ""}), 401)
        container.train_and_predict()
        assert container.kernels() == prebuilt
    assert not any((container.data_dir / "scratch").iterdir()), "it did not stop cleanly"


def test_on_another_cpu_it_compiles_before_it_is_ready(buildah, prebuilt, tmp_path):
    with Container(buildah, tmp_path, NUMBA_CPU_NAME="generic") as other:
        when_ready = other.kernels().keys()
        assert when_ready > prebuilt.keys()
        other.train_and_predict()
        assert other.kernels().keys() == when_ready
