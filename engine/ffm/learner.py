"""Training a field-aware factorization machine, one epoch at a time."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from engine.arrays import Float32s, Float64s, Int64s
from engine.data.matrix import Examples
from engine.errors import DivergedError, ParameterError
from engine.ffm.batches import Batches
from engine.ffm.descent import FINISHED, Batch, Descent, descend
from engine.ffm.encoding import BIAS, SLOT, Encoding
from engine.ffm.entries import Copies, entry_bytes, factor_mask, make_copies, merge_all, randomise, zero_entries
from engine.ffm.model import STATE, FfmModel
from engine.ffm.optimisers import OPTIMISERS, Rule
from engine.ffm.pairs import MAX_PARTNERS, Shape, make_pairs, shape_of
from engine.ffm.params import LOGISTIC, FfmParams
from engine.ffm.scoring import score_rows
from engine.ffm.shrinkage import prior_precisions
from engine.ffm.survey import BYTES_PER_FEATURE, survey
from engine.hashing import Stream, derive_key
from engine.learning import Scores, Snapshot
from engine.objectives.base import Metric, Objective
from engine.objectives.rows import rows_of
from engine.threads import Team

_FIXED = ("factors", "hash_bits", "max_bin", "normalize")  # they shape the model, so `base_model` must agree
_FACTORS_PER_THREAD = 300_000
_FREQUENT = 1 / 400  # of the rows
_COPY_BYTES = 4 << 20  # for each thread
_BYTES_PER_ROW = 40  # weights, offsets, order and scores
_FLOOR = 1e-9
_MODELS_AT_PEAK = 3  # while the result is written to a file, or a checkpoint with its best round is taken up


class FfmLearner:
    """`_live` is a model whose factors are those being trained."""

    def __init__(
        self,
        params: FfmParams,
        objective: Objective,
        examples: Examples,
        validation: Examples | None,
        base: FfmModel | None,
        team: Team,
        resumed: Snapshot | None = None,
    ) -> None:
        n_models = _MODELS_AT_PEAK + (base is not None)
        if resumed:
            base = cast(FfmModel, resumed.model)
        if base is not None:
            _check_base(params, base)
        self._params, self._team, self._examples = params, team, examples
        parts = {"train": examples} | ({} if validation is None else {"validation": validation})
        self._parts = {name: (part, Batches(part.features, examples.budget.bytes / 4)) for name, part in parts.items()}
        encoding, counts = survey(params, examples, self._parts["train"][1], base.encoding if base else None, team)

        rows = rows_of(examples.targets, params.scale_pos_weight)
        weights = rows.weights if len(rows.weights) else np.ones(len(rows.labels), np.float32)
        n_rows, n_tokens = int(np.count_nonzero(weights)), int(counts.sum())
        self._row_weights = (weights * np.float64(n_rows / rows.total_weight)).astype(np.float32)
        self._row_length = len(encoding.field_names) if encoding.columns else max(1, n_tokens / n_rows)
        if base is not None:  # a little new data must not make well-known features look rare
            counts[: len(base.counts)] = np.maximum(counts[: len(base.counts)], base.counts)
        self._n_slots = encoding.n_slots
        self._slot_counts = np.maximum(np.bincount(encoding.places[:, SLOT], counts, self._n_slots), 1.0)

        shape = shape_of(len(encoding.field_names), params.factors)
        self._members = max(1, min(team.size, n_tokens * shape.stride // _FACTORS_PER_THREAD))
        self._frequent = self._frequent_slots(n_rows, shape)
        n_entries = self._n_slots + 2 * len(self._frequent) * self._members
        self._fit_in_budget(encoding, shape, n_entries + (n_models - 1) * self._n_slots)
        self._entries = zero_entries(n_entries, shape)
        self._start_entries(shape, base)
        self._pairs = [make_pairs(shape) for _ in range(self._members)]

        intercept, unit, noise = (base.intercept, base.unit, base.noise) if base else self._scale(objective)
        self._offsets = np.empty(len(weights), np.float32)
        self._offsets[:] = intercept if examples.base_margins is None else examples.base_margins.ravel()
        self._descent = Descent(
            rule=Rule(OPTIMISERS[params.optimizer], *(getattr(params, name) for name in Rule._fields[1:])),
            is_logistic=params.objective in LOGISTIC,
            unit=unit,
            rows_per_epoch=n_rows,
            floor=np.float32(_FLOOR) * factor_mask(shape, params.factors),
            drift_limit=1 / max(1, self._members - 1),
        )
        self._kept = self._live = FfmModel(
            params=params,
            n_features=examples.features.shape[1],
            n_rounds=base.n_rounds if base else 0,
            rows_seen=base.rows_seen if base else 0,
            intercept=intercept,
            unit=unit,
            noise=noise,
            encoding=encoding,
            counts=counts.astype(np.float32),
            weights=self._entry_weights(),
            factors=self._entries.factors[: self._n_slots],
        )

    def boost(self) -> None:
        if self._kept.state is not None and self._kept.factors is self._live.factors:
            self._kept = replace(self._kept, factors=self._kept.factors.copy())  # which the last epoch is spared
        live, n_rows, done, squares = self._live, self._descent.rows_per_epoch, 0, 0.0
        shuffler = np.random.default_rng(derive_key(self._params.seed, Stream.ROWS, live.n_rounds))
        self._set_penalties()
        copy = partial(make_copies, self._entries, live.encoding.places, self._n_slots, self._frequent)
        copies = self._team.run(copy, self._members)
        for numbers, rows in self._parts["train"][1].encoded(live.encoding, self._team, shuffler):
            labels, weights = np.array(self._examples.targets.labels[numbers], np.float32), self._row_weights[numbers]
            order, tickets = shuffler.permutation(np.flatnonzero(weights)), np.zeros(1, np.int64)
            offsets = self._offsets[numbers]
            batch = Batch(rows, labels, weights, offsets, order, tickets, live.rows_seen + done, n_rows - done)
            faults, sums = zip(*self._team.run(partial(self._descend, batch, copies), self._members), strict=True)
            if max(faults) != FINISHED:
                raise self._diverged(np.arange(len(self._offsets))[numbers][max(faults)])
            done, squares = done + len(order), squares + sum(sums)
        for _, start, stop in copies:
            merge_all(self._entries, start, stop, self._descent.rule)
        self._live = replace(
            live,
            n_rounds=live.n_rounds + 1,
            rows_seen=live.rows_seen + n_rows,
            noise=(squares / n_rows) ** 0.5,
            weights=self._entry_weights(),
        )

    def evaluate(self, metrics: Sequence[Metric]) -> Scores:
        scores: Scores = {}
        for name, (part, batches) in self._parts.items():
            margins = self._live.to_margins(self._score(batches), part.base_margins)
            scores[name] = {metric.name: metric.score(margins, part.targets, self._team) for metric in metrics}
        return scores

    def keep(self) -> None:
        self._kept = self._with_state()

    def snapshot(self) -> Snapshot:
        return Snapshot(self._with_state(), {})

    def model(self) -> FfmModel:
        return self._kept

    def facts(self) -> dict[str, int]:
        return {"from_disk": int(any(batches.reads_source for _, batches in self._parts.values()))}

    def _with_state(self) -> FfmModel:
        records = self._entries.records[: self._n_slots]
        return replace(self._live, state=np.stack([records[name] for name in STATE]))

    def _descend(self, batch: Batch, copies: list[Copies], rank: int) -> tuple[int, float]:
        places, start, stop = copies[rank]
        return descend(batch, self._descent, self._entries, places, start if stop > start else BIAS, self._pairs[rank])

    def _score(self, batches: Batches) -> Float64s:
        live, scores = self._live, np.empty(batches.n_rows)
        for numbers, rows in batches.encoded(live.encoding, self._team):
            scores[numbers] = score_rows(rows, live.encoding.places, live.weights, live.factors, live.shape, self._team)
        return scores

    def _entry_weights(self) -> Float32s:
        return self._entries.records["weight"][: self._n_slots].astype(np.float32)

    def _scale(self, objective: Objective) -> tuple[float, float, float]:
        """The intercept, unit and noise of a new model."""
        targets, offsets = self._examples.targets, self._examples.base_margins
        rows = rows_of(targets, self._params.scale_pos_weight)
        intercept = float(objective.intercepts(targets, self._params.base_score)[0])
        if self._params.objective in LOGISTIC:
            return intercept, 1.0, rows.mean((rows.labels - rows.mean(rows.labels)) ** 2) ** 0.5
        errors = np.subtract(rows.labels, intercept if offsets is None else offsets.ravel(), dtype=np.float64)
        return intercept, rows.mean(errors**2) ** 0.5 or 1.0, 1.0

    def _set_penalties(self) -> None:
        params, records, counts = self._params, self._entries.records[: self._n_slots], self._slot_counts
        weights, factors = prior_precisions(counts, self._row_length, self._live.noise, self._live.n_rounds + 1)
        records["weight_decay"] = 2 * params.reg_lambda + params.shrinkage * weights / counts
        records["factor_decay"] = 2 * params.reg_lambda + params.shrinkage * factors / counts
        records["weight_decay"][BIAS] = 2 * params.reg_lambda

    def _frequent_slots(self, n_rows: int, shape: Shape) -> Int64s:
        """Those that each thread copies, the bias first."""
        if self._members == 1:
            return np.empty(0, np.int64)
        counts = self._slot_counts
        slots = np.flatnonzero(counts > max(1, _FREQUENT * n_rows))
        room = min(_COPY_BYTES, self._examples.budget.bytes / (32 * self._members))
        return np.append(BIAS, slots[np.argsort(-counts[slots])[: int(room / entry_bytes(shape))]])

    def _fit_in_budget(self, encoding: Encoding, shape: Shape, n_entries: int) -> None:
        """Refuse a model that is too large, and hold encoded rows in what room is left."""
        if shape.n_fields * shape.stride > MAX_PARTNERS:
            raise ParameterError(
                f"`ffm` pairs every field with every other, and {shape.n_fields:,} fields of {self._params.factors} "
                f"`factors` are too many. Use under {int((MAX_PARTNERS / shape.width) ** 0.5):,}, or change `booster`."
            )
        budget, n_known = self._examples.budget, len(encoding.keys)
        needed = (
            (n_entries + shape.n_fields * self._team.size) * entry_bytes(shape)
            + n_known * (BYTES_PER_FEATURE + 8 * self._members)
            + sum(_BYTES_PER_ROW * batches.n_rows for _, batches in self._parts.values())
        )
        budget.require(
            needed,
            f"a model of {n_known:,} features, {shape.n_fields:,} fields and {self._params.factors} factors "
            "(fewer `factors`, or `hash_bits`, would shrink it)",
        )
        for _, batches in self._parts.values():
            if (needed := needed + 2 * batches.encoded_bytes) <= budget.bytes * 3 / 4:
                batches.hold(encoding, self._team)

    def _start_entries(self, shape: Shape, base: FfmModel | None) -> None:
        params, (records, factors) = self._params, self._entries
        limits = factor_mask(shape, params.factors) * np.float32(params.factors**-0.5)
        randomise(factors[: self._n_slots], limits, derive_key(params.seed, Stream.COLUMNS), self._team)
        if base is None:
            return
        known = records[: len(base.weights)]
        factors[: len(known)], known["weight"] = base.factors, base.weights
        for name, values in zip(STATE, () if base.state is None else base.state, strict=False):
            known[name] = values
        if params.optimizer == "ftrl" and (base.state is None or base.params != params):
            stiffness = (params.ftrl_beta + np.sqrt(known["weight_squares"])) / params.ftrl_alpha + params.lambda2
            known["z"] = -known["weight"] * stiffness - np.sign(known["weight"]) * params.lambda1  # gives that weight

    def _diverged(self, row: int) -> DivergedError:
        rates = "`eta` or `ftrl_alpha`" if self._params.optimizer == "ftrl" else "`eta`"
        return DivergedError(
            f"In epoch {self._live.n_rounds + 1}, the update for training row {row + 1} is not finite, or too large to "
            f"stay so. Lower {rates}" + ("." if self._params.normalize else ", or set `normalize` to true.")
        )


def _check_base(params: FfmParams, base: FfmModel) -> None:
    for name in _FIXED:
        if getattr(params, name) != (theirs := getattr(base.params, name)):
            raise ParameterError(
                f"`base_model` was trained with `{name}` {theirs}. Set the same, or train a new model."
            )
    if (params.objective in LOGISTIC) != (base.params.objective in LOGISTIC):
        raise ParameterError(f"`base_model` was trained for `{base.params.objective}`. Set `objective` to that.")
