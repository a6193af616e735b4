"""Boosting trees with the rows on the device."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from engine.gpu.buffer import Buffer
from engine.gpu.features import refuse_very_sparse
from engine.gpu.gradients import gradient_filler, has_device_gradients
from engine.gpu.grower import DeviceGrower, HostFedGrower
from engine.gpu.placement import DevicePlacement
from engine.gpu.predict import add_margins
from engine.gpu.sampling import make_device_sampler
from engine.learning import Scores
from engine.objectives.base import Metric
from engine.threads import SOLO
from engine.tree.learner import TreeLearner
from engine.tree.model import TreeModel
from engine.tree.placement import Crew, Placement
from engine.tree.rounds import Growing
from engine.tree.updaters import Updaters


class GpuLearner(TreeLearner):
    """Margins live on the device and are copied out for metrics. With host steps, the training rows' stay out."""

    def _place_rows(self, base: TreeModel, updaters: Updaters) -> None:
        params, objective, team = self._params, self._objective, self._team
        examples, validation = self._parts["train"], self._parts.get("validation")
        for part in self._parts.values():
            refuse_very_sparse(part.features)
        on_host = Placement(params, objective, examples, validation)
        on_device = DevicePlacement(params, objective.n_outputs, examples, validation)
        self._from_disk = on_host.is_paged
        batches = {name: on_host.batches(part, name != "train") for name, part in self._parts.items()}
        self._device_margins = {name: Buffer.of(margins) for name, margins in self._margins.items()}
        for name, margins in self._device_margins.items():
            add_margins(self._start.forest, on_device.chunks(batches[name]), margins)

        shape = objective.n_outputs, examples.features.shape[0], 2
        self._has_host_steps = updaters.change_trees or not has_device_gradients(objective)
        if self._has_host_steps:
            self._device_margins.pop("train").read_into(self._margins["train"])
            self._gradients = np.empty(shape, np.float32)
            grower = on_device.grower(HostFedGrower, batches["train"], team)
            self._source = Growing(params, Crew([grower], SOLO, team), updaters)
        else:
            margins, gradients = self._device_margins["train"], Buffer(shape, np.float32)
            self._fill_gradients = gradient_filler(objective, examples.targets, margins, gradients)
            self._by_output: tuple[Any, Any] = gradients.lines(), margins.lines()
            grower = on_device.grower(DeviceGrower, batches["train"], team)
            self._source = Growing(params, Crew([grower], SOLO, team), updaters, make_device_sampler)
        if validation:
            self._validation_chunks = on_device.keep_if_room(batches["validation"], validation.features.shape)

    def boost(self) -> None:
        if self._has_host_steps:
            self._grow_round()
        else:
            self._fill_gradients()
            self._rounds.append(self._source.next_round(self._start.n_rounds + len(self._rounds), *self._by_output))
        if "validation" in self._parts:
            add_margins(self._rounds[-1].forest, self._validation_chunks(), self._device_margins["validation"])

    def evaluate(self, metrics: Sequence[Metric]) -> Scores:
        for name, margins in self._device_margins.items():
            margins.read_into(self._margins[name])
        return super().evaluate(metrics)
