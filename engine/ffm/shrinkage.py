"""How firmly entries are held to zero by default.

With a vector for every feature and field, FFM can learn its training rows by heart within a few epochs. A normal
prior on each entry prevents that, without validation rows to stop by. The constants were chosen on public tables of
1,000 to 100,000 rows and 5 to 39 columns, and on generated clicks.
"""

from engine.arrays import Float64s

_WEIGHT, _FACTOR, _CHANCE = 1.8, 8.0, 0.8
_TIGHTENING_EPOCHS, _TIGHTENING_POWER = 12, 0.35


def prior_precisions(counts: Float64s, row_length: float, noise: float, epoch: int) -> tuple[float, Float64s]:
    """For every weight, and for the factors of entries that `counts` rows have. Noisier labels mean firmer priors."""
    by_chance = counts**0.5 / row_length  # how the pull of noise on a pair grows with its rows
    # Factors start near zero, where their gradients are small too, so at first they are given room to grow.
    tightness = min(1, epoch / _TIGHTENING_EPOCHS) ** _TIGHTENING_POWER
    return noise * _WEIGHT, noise * tightness * (_FACTOR / row_length**0.5 + _CHANCE * by_chance)
