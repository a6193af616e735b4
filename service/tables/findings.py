"""What is noticed while an input is encoded, and can be judged only over all of its batches."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from service.tables.cells import Cells, doubtful_number
from service.tables.errors import quote, quote_some
from service.tables.numerals import COMMA, DOUBTFUL_COMMA, DOUBTFUL_POINT, POINT

_DOUBTFUL = DOUBTFUL_POINT | DOUBTFUL_COMMA
_MOST_UNSEEN = 10_000


class Findings:
    def __init__(self) -> None:
        self.unknown_entries = 0
        self._unseen: dict[str, Counter[str]] = defaultdict(Counter)
        # By the decimal mark of the features concerned:
        self._flags = {".": 0, ",": 0}  # those of their cells
        self._doubtful: dict[str, str] = {}  # their first cell like 1,234
        self._unfamiliar: set[str] = set()  # whether one came in a dialect that training did not settle

    def note_unseen(self, feature: str, counts: Iterable[tuple[str, int]]) -> None:
        listed = self._unseen[feature]
        for name, count in counts:  # past a point the rows are only counted, or a column of ids would fill the memory
            listed[name if len(listed) < _MOST_UNSEEN else next(iter(listed))] += count

    def note_numerals(self, cells: Cells, mark: str, is_familiar: bool) -> None:
        self._flags[mark] |= cells.seen
        if cells.seen & _DOUBTFUL and mark not in self._doubtful:
            self._doubtful[mark] = cells.describe_first(_DOUBTFUL)
        if cells.seen & _DOUBTFUL and not is_familiar:
            self._unfamiliar.add(mark)

    def add(self, later: "Findings") -> None:
        for feature, counts in later._unseen.items():
            self.note_unseen(feature, counts.items())
        self.unknown_entries += later.unknown_entries
        self._flags = {mark: flags | later._flags[mark] for mark, flags in self._flags.items()}
        self._doubtful, self._unfamiliar = later._doubtful | self._doubtful, later._unfamiliar | self._unfamiliar

    def refuse_doubt(self, delimiter: str | None) -> None:
        """The training file's decimal mark settles 1,234, unless this input shows signs of using the other."""
        for mark, cell in self._doubtful.items():
            own, other, others_delimiter = (POINT, COMMA, ";") if mark == "." else (COMMA, POINT, ",")
            seen = self._flags[mark]
            if seen & other or (mark in self._unfamiliar and delimiter == others_delimiter and not seen & own):
                raise doubtful_number(cell)

    def warnings(self, is_imported: bool) -> list[str]:
        rule = "they match no split's categories" if is_imported else "they count as missing"
        warnings = [
            f"Column {quote(name)} has categories that training never saw, in {counts.total():,} of the rows: "
            f"{quote_some(list(counts))}; {rule}."
            for name, counts in self._unseen.items()
        ]
        if self.unknown_entries:
            warnings.append(f"Entries of features that the model does not have were ignored: {self.unknown_entries:,}.")
        return warnings
