"""Let pickles open whose classes have moved or been renamed since they were written.

A pickle names each class by its module. `install` makes the former modules importable, with
nothing in them but the names below. Python asks for them only after finding no real module.
"""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# The name of a class or function in pickles of format 2, and its name today, within `fasttree`.
# The estimators' bases are here because cloudpickle names them in a pickled `model.predict`.
_MOVED = {
    "data.aside.Labels": "data.target_columns.Labels",
    "data.binned.BinnedTable": "binning.binned_table.BinnedTable",
    "data.binned.bin_table": "stages.bin_table",
    "data.columns.Numbers": "data.column_types.Numbers",
    "data.files.delimited.Layout": "data.files.csv_dialect.dialect_of_format_2",
    "data.files.reading.FileColumn": "data.files.file_column.FileColumn",
    "data.files.reading.Reading": "data.files.options.Reading",
    "data.files.sources.Source": "data.files.file_formats.Source",
    "data.files.stream.Files": "data.files.batches.Files",
    "estimators.attribution.Attribution": "estimators.estimator.Estimator",
    "estimators.base.Classifier": "estimators.tasks.Classifier",
    "estimators.base.Regressor": "estimators.tasks.Regressor",
    "explain.conditions.Condition": "display.conditions.Condition",
    "explain.conditions.Rule": "display.conditions.Rule",
    "explain.paths.Explanation": "display.explanations.Explanation",
    "explain.paths.ForestExplanation": "display.explanations.ForestExplanation",
    "explain.permutation.PermutationImportances": "inspection.permutation.PermutationImportances",
    "explain.rules.RuleTable": "display.rules.RuleTable",
    "explain.scales.Scale": "display.formatting.FeatureFormatter",
    "explain.scales.Wording": "display.formatting.TextOptions",
    "explain.tables.ResultTable": "display.result_table.ResultTable",
    "inspection.depth.DepthCurve": "model_selection.depth_curve.DepthCurve",
    "inspection.depth.depth_curve": "model_selection.depth_curve.depth_curve",
    "inspection.exports.export_graphviz": "display.export.export_graphviz",
    "inspection.exports.export_text": "display.export.export_text",
    "inspection.splits.CandidateSplits": "inspection.candidate_splits.CandidateSplits",
    "inspection.splits.candidate_splits": "inspection.candidate_splits.candidate_splits",
    "inspection.splits.impurity": "inspection.candidate_splits.impurity",
    "model.head.Head": "model.output_spec.OutputSpec",
    "model.tree.TreeView": "model.tree_view.view_of_format_2",
    "plot.fitting.Fitting": "plot.font_scaler.FontScaler",
    "plot.fitting.Room": "plot.font_scaler.TextSpace",
}
# For some of those classes, the attributes' names then and today.
_RENAMED_ATTRIBUTES = {
    "data.files.sources.Source": {"layout": "dialect"},
    "explain.conditions.Condition": {"scale": "formatter"},
    "explain.scales.Scale": {
        "wording": "options",
        "pool": "pooled_bit",
        "unknown": "missing_name",
        "_texts": "_text_cache",
    },
    "explain.scales.Wording": {"most_levels": "max_levels", "longest_name": "max_name_length"},
    "plot.fitting.Fitting": {
        "_rooms": "_spaces",
        "_strokes": "_line_widths",
        "_most_points": "_max_points",
    },
}


def _renaming(cls: type, new_names: dict[str, str]) -> type:
    """A stand-in for `cls`, whose instances rename their attributes and then become a `cls`."""

    class StandIn(cls):
        __slots__ = ()

        def __setstate__(self, state: Any) -> None:
            attributes = state[1] if isinstance(state, tuple) else state  # Slots come second.
            for name, value in attributes.items():
                object.__setattr__(self, new_names.get(name, name), value)
            object.__setattr__(self, "__class__", cls)

    return StandIn


class _FormerModules:
    """A finder and loader for `sys.meta_path`."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if any(f"fasttree.{old}".startswith(f"{name}.") for old in _MOVED):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for old, new in _MOVED.items():
            old_module, _, old_name = f"fasttree.{old}".rpartition(".")
            if old_module != module.__name__:
                continue
            new_module, _, new_name = f"fasttree.{new}".rpartition(".")
            cls = getattr(importlib.import_module(new_module), new_name)
            if old in _RENAMED_ATTRIBUTES:
                cls = _renaming(cls, _RENAMED_ATTRIBUTES[old])
            setattr(module, old_name, cls)


def install() -> None:
    sys.meta_path.append(_FormerModules())
