"""Training parameters, each declared once, under XGBoost's names and with its defaults."""

import json
import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from engine.arrays import Int8s

GROWER = "grow_quantile_histmaker"
MAX_OUTPUTS = 1000

Updater = Literal["grow_quantile_histmaker", "prune", "refresh", "sync"]
Direction = Literal[-1, 0, 1]


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _split_commas(value: Any) -> Any:
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


def _parse_brackets(value: Any) -> Any:
    """XGBoost also takes lists as text, such as "(1, 0, -1)"."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(re.sub(r",\s*]", "]", value.translate(str.maketrans("()", "[]"))) or "[]")
    except (ValueError, RecursionError):
        raise ValueError("write it as a JSON list or object") from None


def _parse_score(value: Any) -> Any:
    """From 3.1, XGBoost reports `base_score` as a list, or as the text of one."""
    value = value.strip("[]") if isinstance(value, str) else value
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _name_device(value: Any) -> Any:
    return "cuda" if value in ("gpu", "gpu:0", "cuda:0") else value


def _declare(default: Any, description: str, *names: str, **limits: Any) -> Any:
    """A parameter. `names`, if given, are its spellings, the usual one first."""
    if names:
        limits |= {"validation_alias": AliasChoices(*names), "serialization_alias": names[0]}
    return Field(default, description=description, **limits)


class CommonParams(BaseModel):
    """What every learner takes: the loss, its metrics, and how to run."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, serialize_by_alias=True)

    booster: str = _declare("gbtree", "The learner.")
    objective: str = _declare("reg:squarederror", "The loss. A job that names none takes it from the label.")
    eval_metric: Annotated[list[str], BeforeValidator(_as_list)] = _declare(
        [], "Metrics to report; the last decides early stopping. Empty means the objective's own."
    )
    num_class: int | None = _declare(None, "Number of classes. Taken from the label.", ge=2, le=MAX_OUTPUTS)
    base_score: Annotated[float | None, BeforeValidator(_parse_score)] = _declare(
        None, "The starting prediction, on the output scale. Estimated if unset."
    )
    scale_pos_weight: float = _declare(1.0, "Multiplies the weight of rows whose label is 1.", ge=0, le=1e38)
    max_delta_step: float | None = _declare(
        None, "Limit on a leaf's step before `eta`; 0 is none. Unset means 0.7 for `count:poisson`, else 0.", ge=0
    )
    huber_slope: float = _declare(1.0, "Where the pseudo-Huber loss turns from square to linear.", gt=0)
    tweedie_variance_power: float = _declare(1.5, "1 is Poisson; towards 2 is gamma.", ge=1, lt=2)
    quantile_alpha: Annotated[
        list[Annotated[float, Field(ge=0, le=1)]], BeforeValidator(_as_list), BeforeValidator(_parse_brackets)
    ] = _declare([], "The quantiles for `reg:quantileerror`, one output each.", max_length=MAX_OUTPUTS)
    lambdarank_pair_method: Literal["topk", "mean"] = _declare("topk", "How ranking picks pairs within a group.")
    lambdarank_num_pair_per_sample: int | None = _declare(
        None, "`topk`: leading positions paired (32). `mean`: partners drawn per row (1).", ge=1, lt=2**31
    )
    lambdarank_normalization: bool = _declare(True, "Scale each group's gradients by their total.")
    lambdarank_score_normalization: bool = _declare(True, "Divide a pair's weight by the gap between its scores.")
    ndcg_exp_gain: bool = _declare(True, "The gain of relevance y is 2^y - 1, or y itself if false.")
    seed: int = _declare(0, "Decides every random draw.", "seed", "random_state", ge=-(2**63), lt=2**63)
    nthread: int = _declare(0, "Most threads to use; 0 or -1 is all.", "nthread", "n_jobs", ge=-1, lt=2**31)
    device: Annotated[Literal["cpu", "cuda"], BeforeValidator(_name_device)] = _declare(
        "cpu", "Where to train. `cuda` is an NVIDIA GPU, for `gbtree` only; `gpu` and `cuda:0` mean the same."
    )
    verbosity: int = _declare(1, "Accepted from XGBoost configurations; has no effect.", ge=0, le=3)
    validate_parameters: bool = _declare(True, "Accepted from XGBoost configurations; parameters are always checked.")

    @property
    def step_limit(self) -> float:
        if self.max_delta_step is None:
            return 0.7 if self.objective == "count:poisson" else 0.0
        return self.max_delta_step

    @classmethod
    def spellings(cls) -> dict[str, str]:
        """From every name that a parameter goes by to its usual one."""
        return {
            str(spelling): field.serialization_alias or name
            for name, field in cls.model_fields.items()
            for spelling in getattr(field.validation_alias, "choices", [name])
        }

    @model_validator(mode="before")
    @classmethod
    def _check_names(cls, given: Any) -> Any:
        """Refuse unknown keys and conflicting aliases. A null, which XGBoost's wrappers write, means the default."""
        if not isinstance(given, Mapping):
            return given
        usual = cls.spellings()
        spelt: dict[str, str] = {}
        for key, value in given.items():
            if value is None:
                continue
            if key not in usual:
                hint = "".join(f" Did you mean `{match}`?" for match in get_close_matches(key, usual, n=1, cutoff=0.75))
                raise ValueError(f"The parameter `{key}` is not supported.{hint}")
            first = spelt.setdefault(usual[key], key)
            if given[first] != value:
                raise ValueError(f"`{first}` and `{key}` are one parameter but have different values. Keep one.")
        return {name: given[key] for name, key in spelt.items()}

    @model_validator(mode="after")
    def _check_device(self) -> Self:
        if self.device == "cuda" and self.booster != "gbtree":
            raise ValueError(f'Only `gbtree` trains on a GPU. For `{self.booster}`, set `device` to "cpu".')
        return self


class TreeParams(CommonParams):
    """Parameters of histogram boosted trees."""

    booster: Literal["gbtree"] = _declare("gbtree", "The learner.")
    eta: float = _declare(0.3, "Learning rate.", "eta", "learning_rate", ge=0)
    gamma: float = _declare(0.0, "Least gain for a split.", "gamma", "min_split_loss", ge=0)
    reg_lambda: float = _declare(1.0, "L2 penalty on leaf weights.", "lambda", "reg_lambda", ge=0)
    reg_alpha: float = _declare(0.0, "L1 penalty on leaf weights.", "alpha", "reg_alpha", ge=0)
    min_child_weight: float = _declare(1.0, "Least sum of hessians on each side of a split.", ge=0)
    max_depth: int = _declare(6, "Deepest level of a tree; 0 is no limit.", ge=0, lt=2**31)
    max_leaves: int = _declare(0, "Most leaves in a tree; 0 is no limit.", ge=0, lt=2**31)
    max_bin: int = _declare(256, "Most bins for a numeric feature.", ge=2, le=65_535)
    grow_policy: Literal["depthwise", "lossguide"] = _declare(
        "depthwise", "Split level by level, or the leaf with the largest gain first."
    )
    subsample: float = _declare(1.0, "Share of rows drawn for each tree.", gt=0, le=1)
    sampling_method: Literal["uniform", "gradient_based"] = _declare(
        "uniform", "Draw rows with equal chances, or favour those with large gradients."
    )
    gradient_bits: int | None = _declare(
        None, "Choose splits from gradients rounded at random to so few bits, then refit leaves exactly.", ge=2, le=6
    )
    colsample_bytree: float = _declare(1.0, "Share of features drawn for each tree.", gt=0, le=1)
    colsample_bylevel: float = _declare(1.0, "Share of the tree's features drawn for each level.", gt=0, le=1)
    colsample_bynode: float = _declare(1.0, "Share of the level's features drawn for each node.", gt=0, le=1)
    num_parallel_tree: int = _declare(1, "Trees per round and output, which share `eta`.", ge=1, le=10_000)
    max_cat_to_onehot: int = _declare(4, "With fewer categories than this, split off one at a time.", ge=1, lt=2**31)
    max_cat_threshold: int = _declare(64, "A split sets apart fewer categories than this.", ge=1, lt=2**31)
    monotone_constraints: Annotated[list[Direction] | dict[str, Direction], BeforeValidator(_parse_brackets)] = (
        _declare([], "1 for rising, -1 for falling, 0 for free: a list in feature order, or an object by column name.")
    )
    interaction_constraints: Annotated[list[list[int | str]], BeforeValidator(_parse_brackets)] = _declare(
        [], "Groups of features, by position or column name, that may meet on one path through a tree."
    )
    updater: Annotated[list[Updater], BeforeValidator(_split_commas)] = _declare(
        [GROWER], "What is done to each tree, in order, as a list or joined by commas.", min_length=1
    )
    process_type: Literal["default", "update"] = _declare(
        "default", "`update` reworks the trees of `base_model` instead of adding new ones."
    )
    refresh_leaf: bool = _declare(True, "Whether `refresh` renews leaf values as well as statistics.")
    tree_method: Literal["hist", "auto"] = _declare("hist", "Both mean the histogram method.")
    sparse_threshold: float = _declare(0.2, "Accepted from XGBoost configurations; has no effect.", ge=0, le=1)
    enable_categorical: bool = _declare(True, "Accepted from XGBoost configurations; categories are always on.")

    @property
    def edits_trees(self) -> bool:
        return "prune" in self.updater or "refresh" in self.updater or self.gradient_bits is not None

    @property
    def refreshes_leaves(self) -> bool:
        return "refresh" in self.updater and self.refresh_leaf

    @property
    def needs_rates(self) -> bool:
        """Whether an updater makes leaf values out of a finished tree's weights."""
        return "prune" in self.updater or self.refreshes_leaves

    def directions(self, n_features: int) -> Int8s:
        """Each feature's monotone constraint. Column names must have been turned into positions by now."""
        directions = np.zeros(n_features, np.int8)
        directions[: len(self.monotone_constraints)] = list(self.monotone_constraints)
        return directions

    @model_validator(mode="after")
    def _check_updaters(self) -> Self:
        if self.process_type == "update":
            if GROWER in self.updater:
                raise ValueError('`process_type` "update" grows nothing. Set `updater` to "refresh", "prune" or both.')
            if self.device == "cuda":
                raise ValueError('`process_type` "update" does not run on a GPU. Set `device` to "cpu".')
        elif self.updater[0] != GROWER or GROWER in self.updater[1:]:
            raise ValueError(f'`updater` must name "{GROWER}" once, first, unless `process_type` is "update".')
        return self
