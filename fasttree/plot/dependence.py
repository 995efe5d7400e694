"""scikit-learn's pictures of partial dependence, from fasttree's numbers."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn import inspection

from fasttree.data.schema import Schema
from fasttree.data.times import Times
from fasttree.estimators.partial_dependence import DependenceQuery
from fasttree.inspection.dependence_grid import as_axis, known_numbers, percentiles_of
from fasttree.model.model import Model
from fasttree.plot.base import import_matplotlib
from fasttree.plot.labels import PLAIN_TEXT, name_features
from fasttree.validation import check_count, is_fraction, is_integer, refuse

_DECILES = np.arange(1, 10) / 10

# The sizes of a new figure, in inches.
_PANEL_WIDTH = 4.0
_PANEL_HEIGHT = 3.2
_MAX_PANEL_SIDE = 8.0
_BAR_WIDTH = 0.18
_LETTER_WIDTH = 0.08


def _find_curve(model: Model, target: Any) -> int:
    """The position of a class's or an output's curve in a result."""
    targets = model.classes[0].tolist() if model.classes else [*range(model.output_spec.n_outputs)]
    if model.classes and len(targets) == 2:
        targets = targets[1:]
    if target is None and len(targets) == 1:
        return 0
    if target not in targets:
        refuse("target", target, f"one of {targets!r:.200}")
    return targets.index(target)


def _name_axes(schema: Schema, feature_names: Sequence[str] | None) -> list[Any]:
    """Say what the ticks do not: the unit of durations, and that dates with a zone are in UTC."""
    names = name_features(schema, feature_names)
    for feature, times in schema.column_types.items():
        if isinstance(times, Times) and times.kind != "dates":
            names[feature] = f"{names[feature]} ({'days' if times.unit == 'D' else times.unit})"
        elif isinstance(times, Times) and times.zone:
            names[feature] = f"{names[feature]} (UTC)"
    return names


def _check_panel(query: DependenceQuery, features: tuple[int, ...], kind: str) -> None:
    is_categorical = set(map(query.is_categorical, features))
    labels = [query.model.schema.label(feature) for feature in features]
    if len(features) > 2 or len(is_categorical) > 1:
        raise ValueError(
            f"A panel shows one feature, or two that are both categorical or both not: {labels}. "
            "fasttree.partial_dependence computes any grid."
        )
    if kind != "average" and (len(features) == 2 or True in is_categorical):
        raise ValueError(f"Only kind='average' is drawn for pairs and for categories: {labels}.")


class PartialDependenceDisplay(inspection.PartialDependenceDisplay):
    """scikit-learn's class of this name, with the numbers of `fasttree.partial_dependence`.

    Its constructor, its attributes and the arguments of `plot` are scikit-learn's.
    """

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        features: Sequence[Any],
        *,
        sample_weight: Any = None,
        categorical_features: Any = None,
        feature_names: Sequence[str] | None = None,
        target: Any = None,
        response_method: str = "auto",
        grid_resolution: int = 100,
        percentiles: tuple[float, float] = (0.05, 0.95),
        custom_values: Mapping[Any, Any] | None = None,
        method: str = "auto",
        kind: str | Sequence[str] = "average",
        subsample: float | None = 1000,
        random_state: Any = None,
        **options: Any,
    ) -> Self:
        """Compute and draw a panel for each entry of `features`.

        Parameters
        ----------
        estimator : fitted tree or forest
            A regressor, or a classifier of one output. Its `n_jobs` sets the threads.
        X : table of shape (n_rows, n_features)
            Rows as `predict` takes them, but not on a cluster.
        features : list of int, str or pairs of those
            A feature gives a curve, or bars for its categories. A pair gives contours, or a heat
            map.
        sample_weight, categorical_features, feature_names : optional
            As in `partial_dependence`.
        target : class or int, optional
            The class to show, if there are more than two, or the output, if there are several.
        response_method, grid_resolution, percentiles, custom_values, method : optional
            As in `partial_dependence`.
        kind : {"average", "individual", "both"} or list of those, default="average"
            Whether all panels, or each one, show the mean or the rows' own curves.
        subsample : int, float or None, default=1000
            The number or the share of the rows whose own curves are drawn. None draws all.
        random_state : int or RandomState, optional
            The seed that chooses those rows.
        **options
            Passed to `plot`, such as `ax`, `n_cols`, `centered` and `line_kw`.

        Returns
        -------
        PartialDependenceDisplay
            Its `pd_results` has the numbers of each panel.
        """
        import_matplotlib("pyplot")
        query = DependenceQuery(
            estimator,
            X,
            sample_weight=sample_weight,
            categorical_features=categorical_features,
            feature_names=feature_names,
            response_method=response_method,
            percentiles=percentiles,
            grid_resolution=grid_resolution,
            custom_values=custom_values,
            method=method,
        )
        if isinstance(features, str) or not np.iterable(features) or not len(features):
            refuse("features", features, "a list with a feature or a pair for each panel")
        panels = [query.find_features(entry) for entry in features]
        kinds = [kind] * len(panels) if isinstance(kind, str) else list(kind)
        if len(kinds) != len(panels):
            refuse("kind", kind, f"one kind, or a list of {len(panels)}")
        if not (subsample is None or is_integer(subsample, 1) or is_fraction(subsample)):
            refuse("subsample", subsample, "None, a count or a share of the rows")
        curve = _find_curve(query.model, target)
        for panel, panel_kind in zip(panels, kinds, strict=True):
            _check_panel(query, panel, panel_kind)

        schema = query.model.schema
        deciles = {}
        for feature in set().union(*panels):
            if not query.is_categorical(feature):
                numbers = percentiles_of(known_numbers(query.table, feature), _DECILES)
                deciles[feature] = as_axis(numbers, schema, feature).values
        display = cls(
            list(map(query.compute, panels, kinds)),
            features=panels,
            feature_names=_name_axes(schema, feature_names),
            target_idx=curve,
            deciles=deciles,
            kind=kind,
            subsample=subsample,
            random_state=random_state,
            is_categorical=[tuple(map(query.is_categorical, panel)) for panel in panels],
        )
        return display.plot(**options)

    def _new_axes(self, n_cols: int) -> Any:
        """Make a figure with room for each panel, and for the upright names of its categories."""
        width = _PANEL_WIDTH
        height = _PANEL_HEIGHT
        for result, is_categorical in zip(self.pd_results, self.is_categorical or (), strict=False):
            if all(is_categorical):
                names = [str(name) for name in result["grid_values"][-1]]
                width = max(width, _BAR_WIDTH * len(names))
                height = max(height, _PANEL_HEIGHT + _LETTER_WIDTH * max(map(len, names)))
        n_cols = min(n_cols, len(self.features))
        n_rows = math.ceil(len(self.features) / n_cols)
        inches = min(width, _MAX_PANEL_SIDE) * n_cols, min(height, _MAX_PANEL_SIDE) * n_rows
        return import_matplotlib("pyplot").figure(figsize=inches, layout="constrained").subplots()

    def plot(self, **options: Any) -> Self:
        """Draw the panels. Without `ax`, the figure is sized to fit them.

        Parameters
        ----------
        **options
            The arguments of scikit-learn's method.

        Returns
        -------
        self
            Its `figure_` and `axes_` are where it drew.
        """
        makes_figure = options.get("ax") is None
        if makes_figure:
            options["ax"] = self._new_axes(check_count("n_cols", options.get("n_cols", 3), 1))
        super().plot(**options)
        dates = import_matplotlib("dates")
        for number, ax in enumerate(self.axes_.ravel()[: len(self.features)]):
            if makes_figure and len(self.features[number]) == 1:
                # Without its own numbers, a panel would be read by the scale of a pair beside it.
                ax.yaxis.set_major_formatter(import_matplotlib("ticker").ScalarFormatter())
            texts = [ax.xaxis.label, ax.yaxis.label]
            if self.is_categorical and all(self.is_categorical[number]):
                texts += [*ax.get_xticklabels(), *ax.get_yticklabels()]
            for text in texts:
                text.set(**PLAIN_TEXT)
            for axis in (ax.xaxis, ax.yaxis):  # Whole dates would overlap.
                if isinstance(axis.get_major_formatter(), dates.AutoDateFormatter):
                    axis.set_major_formatter(dates.ConciseDateFormatter(axis.get_major_locator()))
        return self
