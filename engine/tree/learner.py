"""Boosting trees, one round at a time."""

from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np

from engine.arrays import Float32s
from engine.data.matrix import Examples
from engine.errors import DivergedError, ParameterError
from engine.learning import Scores, Snapshot
from engine.objectives.base import Metric, Objective
from engine.params import TreeParams
from engine.sampling.samplers import make_sampler
from engine.threads import Team
from engine.tree.forest import EMPTY_FOREST, Forest
from engine.tree.model import TreeModel
from engine.tree.placement import Batches, Placement
from engine.tree.predict import Predictor
from engine.tree.rounds import Growing, Reworking, Round, join_rounds
from engine.tree.updaters import Updaters


class TreeLearner:
    """Keeps the margins of the training and validation rows up to date as trees are added."""

    placement_type = Placement

    def __init__(
        self,
        params: TreeParams,
        objective: Objective,
        examples: Examples,
        validation: Examples | None,
        base: TreeModel | None,
        team: Team,
        resumed: Snapshot | None = None,
    ) -> None:
        n_features = examples.features.shape[1]
        _check_constraints(params, examples)
        if base is None:
            if params.process_type == "update":
                raise ParameterError('`process_type` "update" needs trees to work on. Set `base_model`.')
            intercepts = objective.intercepts(examples.targets, params.base_score)
            base = TreeModel(params, n_features, intercepts, EMPTY_FOREST, np.zeros(1, np.int64))
        elif len(base.intercepts) != objective.n_outputs:
            raise ParameterError(
                f"`base_model` has {len(base.intercepts)} outputs, but this objective has {objective.n_outputs}."
            )
        self._params, self._objective, self._team = params, objective, team
        self._start = base.first_rounds(0) if params.process_type == "update" else base
        self._pruned_before = 0
        if resumed:
            self._start, self._pruned_before = cast(TreeModel, resumed.model), resumed.facts.get("nodes_pruned", 0)
        self._parts = {"train": examples} | ({} if validation is None else {"validation": validation})
        self._rounds: list[Round] = []
        self._n_kept, self._from_disk = 0, False
        self._margins = {
            name: self._start.starting_margins(part.features.shape[0], part.base_margins)
            for name, part in self._parts.items()
        }
        self._place_rows(base, Updaters(params, objective, examples.targets, params.directions(n_features)))

    def _place_rows(self, base: TreeModel, updaters: Updaters) -> None:
        params, objective, examples, team = self._params, self._objective, self._parts["train"], self._team
        placement = self.placement_type(params, objective, examples, self._parts.get("validation"))
        self._from_disk, updates = placement.is_paged, params.process_type == "update"
        batches = {name: placement.batches(part, updates or name != "train") for name, part in self._parts.items()}
        for name, margins in self._margins.items():
            self._add_trees(self._start.forest, batches[name], margins)
        self._source: Growing | Reworking
        if updates:
            self._source = Reworking(params, batches["train"], base, updaters, team)
        else:
            crew, followers = placement.crew(batches["train"], team), None
            validation = self._parts.get("validation")
            if validation and validation.features.shape[0] and not (updaters.change_trees or placement.is_paged):
                followers = placement.followers(crew, batches.pop("validation"), self._margins["validation"], team)
            sampler = partial(make_sampler, peers=examples.targets.peers)
            self._source = Growing(params, crew, updaters, sampler, followers)
        self._validation_batches = batches.get("validation")  # if nothing else scores them
        self._gradients = np.empty((objective.n_outputs, examples.features.shape[0], 2), np.float32)

    def boost(self) -> None:
        self._grow_round()
        if self._validation_batches:
            self._add_trees(self._rounds[-1].forest, self._validation_batches, self._margins["validation"])

    def _grow_round(self) -> None:
        number, margins = self._start.n_rounds + len(self._rounds), self._margins["train"]
        self._objective.fill_gradients(margins, self._parts["train"].targets, self._gradients, number, self._team)
        self._rounds.append(self._source.next_round(number, self._gradients, margins))

    def _add_trees(self, forest: Forest, batches: Batches, margins: Float32s) -> None:
        if not forest.n_trees:
            return
        predictor, start = Predictor(forest, self._start.n_features, short_lived=True), 0
        for batch in batches():
            rows = slice(start, start := start + batch.shape[0])
            own = np.ascontiguousarray(margins[:, rows])
            predictor.add_margins(batch, own, self._team)
            margins[:, rows] = own

    def evaluate(self, metrics: Sequence[Metric]) -> Scores:
        return {
            name: {metric.name: metric.score(self._margins[name], part.targets, self._team) for metric in metrics}
            for name, part in self._parts.items()
        }

    def keep(self) -> None:
        self._n_kept = len(self._rounds)

    def snapshot(self) -> Snapshot:
        return Snapshot(self._model_of(self._rounds), self._facts_of(self._rounds))

    def model(self) -> TreeModel:
        model = self._model_of(self._rounds[: self._n_kept])
        if not (np.isfinite(model.forest.values).all() and np.isfinite(model.forest.weights).all()):
            raise DivergedError("A leaf value is not finite. Lower `eta`, raise `lambda`, or set `max_delta_step`.")
        return model

    def facts(self) -> dict[str, int]:
        return self._facts_of(self._rounds[: self._n_kept])

    def _facts_of(self, rounds: list[Round]) -> dict[str, int]:
        facts = {"from_disk": int(self._from_disk)}
        if "prune" in self._params.updater:
            facts["nodes_pruned"] = self._pruned_before + int(sum(done.nodes_pruned for done in rounds))
        return facts

    def _model_of(self, rounds: list[Round]) -> TreeModel:
        start = self._start
        forest = join_rounds(start.forest, rounds)
        new_starts = start.forest.n_trees + np.cumsum([done.n_trees for done in rounds], dtype=np.int64)
        round_starts = np.concatenate([start.round_starts, new_starts])
        return TreeModel(self._params, start.n_features, start.intercepts, forest, round_starts)


def _check_constraints(params: TreeParams, examples: Examples) -> None:
    n_features = examples.features.shape[1]
    if len(params.monotone_constraints) > n_features:
        raise ParameterError(
            f"`monotone_constraints` has {len(params.monotone_constraints)} entries for {n_features} features."
        )
    if examples.category_counts is not None:
        unordered = np.flatnonzero(params.directions(n_features) * examples.category_counts)
        if len(unordered):
            raise ParameterError(
                f"Feature {unordered[0]} is categorical, so `monotone_constraints` cannot apply to it."
            )
    for group in params.interaction_constraints:
        for feature in group:
            if feature not in range(n_features):
                raise ParameterError(
                    f"`interaction_constraints` names {feature!r}, but features run from 0 to {n_features - 1}."
                )
