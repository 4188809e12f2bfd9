"""Which columns of a table a reference means: one column, the features, or the labels."""

import dataclasses
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from genbound.data.array_info import MAX_LABEL_LENGTH
from genbound.data.arrays import Array, Kind, Labels, Matrix
from genbound.data.frames import COLUMN_CURE, Frame, labels_by_name, listed, quoted, refuse_faults
from genbound.data.matching import ExpectedColumns, match_columns
from genbound.data.references import ArrayReference, DatasetReference
from genbound.data.row_ids import SourceRows, id_columns
from genbound.errors import InvalidInput


def usual_label(frame: Frame) -> str | None:
    """The table's `y`: the column named when it was read, or the only one named as labels are."""
    if frame.label is not None:
        return frame.label or None
    found = labels_by_name([name for name, info in frame.columns.items() if not info.is_index])
    return found[0] if len(found) == 1 else None


def usual_arrays(frame: Frame) -> dict[str, Array]:
    """The `x` and `y` of a request that names no columns, as far as the table is fit for them."""
    choice, arrays = ColumnChoice(frame), dict[str, Array]()
    with suppress(InvalidInput):
        arrays["x"] = choice.features(Matrix)
    with suppress(InvalidInput):
        if label := usual_label(frame):
            arrays["y"] = choice.column(Labels, label)
    return arrays


@dataclass(frozen=True)
class ColumnChoice:
    """A table, and what the reference in the request's field `field` says of its columns."""

    frame: Frame
    reference: DatasetReference = dataclasses.field(
        default_factory=lambda: DatasetReference(dataset="any")
    )
    field: str = "table"

    def find(self, option: str) -> str | None:
        """The column that one of the reference's options names, if it is given."""
        word = getattr(self.reference, option, None)
        return None if word is None else self.frame.find(word, f"{self.field}.{option}")

    def label(self, elsewhere: str | None = None) -> str:
        """The column of labels. Another field of the request took the one called `elsewhere`."""
        found = self.find("label") or (elsewhere and self.frame.lookup(elsewhere))
        if label := found or self.frame.label or usual_label(replace(self.frame, label=None)):
            return label
        raise InvalidInput(
            f"{self.field}.label",
            'say which column holds the labels, as {"dataset": …, "label": NAME} or @FILE:NAME; '
            f"give one of {listed(self.frame.columns)}",
            code="required",
        )

    def offered(self, aside: Collection[str | None] = ()) -> list[str]:
        """The columns that the reference makes available, without those that it names in `drop`.

        They are its `columns`. By default they are all but its ids, any index and those `aside`.
        """
        frame, reference, field = self.frame, self.reference, self.field
        if reference.columns is None:
            unused = {*aside, self.find("on")}
            names = [n for n, info in frame.columns.items() if not (n in unused or info.is_index)]
        else:
            names = [frame.find(word, f"{field}.columns") for word in reference.columns]
        if len(set(names)) < len(names):
            message = "names a column twice; name each once"
            raise InvalidInput(f"{field}.columns", message, code="repeated")
        dropped = {frame.find(word, f"{field}.drop") for word in reference.drop or ()}
        if not (names := [name for name in names if name not in dropped]):
            message = "leaves no column; name some in `columns`, or drop fewer"
            raise InvalidInput(field, message, code="too_few")
        return names

    def only_column(self, aside: Collection[str | None] = ()) -> str:
        """The one column that a vector is."""
        if isinstance(self.reference, ArrayReference) and self.reference.array == "y":
            return self.label()
        if (name := self.find("column")) is not None:
            return name
        if len(names := self.offered(aside)) > 1:
            message = f"could mean several columns; give `column`, one of {listed(names)}"
            raise InvalidInput(self.field, message, code="ambiguous")
        return self.frame.accept_unnamed(names[0], self.field)

    def column(self, kind: type[Kind], name: str) -> Kind:
        """One column, checked to be of this kind."""
        frame, length = self.frame, self.frame.rows - self.frame.columns[name].missing
        # Rows that are empty in every column are gaps, not the end of the shorter group.
        is_short = kind.may_end_early and 0 < length < frame.rows
        if is_short and frame.complete_rows([name])[:length].all():
            frame = frame.take_rows(np.arange(length))
        refuse_faults(self.field, kind.faults(frame, name), COLUMN_CURE)
        return self._array(kind, [name], SourceRows(frame))

    def features(
        self,
        kind: type[Kind],
        expected: ExpectedColumns | None = None,
        *,
        label: str | None = None,
        masked: bool = False,
    ) -> Kind:
        """Checked columns of numbers, in the order of any that are `expected`.

        The column `label` is checked with them. If they are `masked`, cells may be empty.
        """
        frame, field = self.frame, self.field
        names, faults = self._feature_columns(kind, expected, label)
        used, rows = [*names, label] if label else names, SourceRows(frame)
        if self.reference.missing == "drop" and not (complete := frame.complete_rows(used)).all():
            if not complete.any():
                incomplete = listed(name for name in used if frame.columns[name].missing)
                message = f"every row has a missing cell; `drop` some of {incomplete}"
                raise InvalidInput(field, message, code="missing_values")
            kept = np.flatnonzero(complete)
            rows = SourceRows(frame.take_rows(kept), kept=kept, dropped=frame.rows - len(kept))
        for name in names:
            faults += rows.frame.faults(name, infinite=kind.may_be_infinite, gaps=masked)
        faults += rows.frame.faults(label, text=True) if label else []
        # A model keeps the names of its features as it keeps labels.
        for name in () if kind.has_named_rows else frame.feature_names(names) or ():
            if len(name) > MAX_LABEL_LENGTH:
                message = (
                    f"the name {quoted(name)} is over {MAX_LABEL_LENGTH} characters; shorten it"
                )
                raise InvalidInput(field, message, code="too_many")
        cure = "mend the table, or choose the features with `columns` or `drop`"
        if not masked and any(rows.frame.columns[name].missing for name in used):
            cure += '; `missing: "drop"` leaves rows out of training, but never of held-out data'
        refuse_faults(field, faults, cure)
        matrix = self._array(Matrix, names, replace(rows, used=[label or usual_label(frame) or ""]))
        return matrix.as_kind(kind)

    def _feature_columns(
        self, kind: type[Array], expected: ExpectedColumns | None, label: str | None
    ) -> tuple[list[str], list[str]]:
        """The features, and a fault for each that nobody asked for and that looks like an id."""
        frame, label = self.frame, label or self.find("label")
        usual = usual_label(frame)
        aside = [label or (None if expected and usual in expected.names else usual)]
        # In a table of models, one may well be called `target`.
        names = self.offered([label, *id_columns(frame)] if kind.has_named_rows else aside)
        if label in names:
            message = f"has the labels, {quoted(label)}, among the features; remove them"
            raise InvalidInput(f"{self.field}.columns", message, code="same_data")
        if expected and (given := frame.feature_names(names)):
            owners = [name for name in names for _ in range(frame.columns[name].width or 1)]
            if places := match_columns(given, expected, self.field):
                return list(dict.fromkeys(owners[place] for place in places)), []
        return names, [] if self.reference.columns else frame.id_faults(names)

    def labelled(self, expected: ExpectedColumns | None, label: str) -> dict[str, Array]:
        """The features as `x`, and the column `label` as `y`."""
        x = self.features(Matrix, expected, label=label)
        assert x.source_rows is not None
        return {"x": x, "y": self._array(Labels, [label], x.source_rows)}

    def _array(self, kind: type[Kind], names: list[str], rows: SourceRows) -> Kind:
        source = self.reference.dataset, self.reference.separate
        return replace(
            kind.of_columns(rows.frame, names),
            origins=dict.fromkeys((source, name) for name in names),
            source_rows=replace(rows, used=[*rows.used, *names], on=self.find("on")),
        )
