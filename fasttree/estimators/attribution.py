"""Methods that share out a prediction, or the error, among the features."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fasttree.estimators.fitted import Fitted
from fasttree.model.output_spec import OutputSpec
from fasttree.training import params as settings
from fasttree.validation import choose_threads

if TYPE_CHECKING:
    from fasttree.inspection.permutation import PermutationImportances
    from fasttree.inspection.shap import Explainer


def _as_predicted(values: np.ndarray, output_spec: OutputSpec) -> Any:
    """(..., head.width) values, with the last axis as `predict_proba` or `predict` has it."""
    if output_spec.n_classes and output_spec.n_outputs > 1:
        return [values[..., own] for own in output_spec.class_slices()]
    return values[..., 0][()] if output_spec.class_counts == (0,) else values


class Attribution(Fitted):
    def _explainer(self) -> "Explainer":
        from fasttree.inspection.shap import Explainer

        model = self._fitted_model()
        built = self._built
        explainer = built.get("explainer")
        if explainer is None or explainer.model is not model:
            explainer = built["explainer"] = Explainer(model, choose_threads(self.n_jobs))
        return explainer

    def shap_values(self, X: Any) -> Any:
        """Each feature's exact Shapley value in each row's prediction, by path-dependent TreeSHAP.

        A row's values and `expected_value_` add up to `predict`, or for a classifier to
        `predict_proba`. The result is a float64 NumPy array, computed on the CPU:

        regressor        (n_rows, n_features), or (n_rows, n_features, n_outputs)
        classifier       (n_rows, n_features, n_classes); a list of those for several outputs
        """
        explainer = self._explainer()
        _, table, output_spec, _, _ = self._query(explainer.model, X)
        return _as_predicted(explainer.shap_values(table, choose_threads(self.n_jobs)), output_spec)

    @property
    def expected_value_(self) -> Any:
        """The base of `shap_values`: the mean of the leaves by their training weight.

        A number, (n_outputs,) or (n_classes,); a list for several outputs of classes.
        """
        from fasttree.inspection.expected_value import expected_value

        model = self._fitted_model()
        built = self._built
        if "expected_value_" not in built:
            built["expected_value_"] = expected_value(model)
        return _as_predicted(built["expected_value_"].copy(), model.output_spec)

    def oob_permutation_importance(
        self,
        X: Any,
        y: Any,
        *,
        scoring: str | None = None,
        n_repeats: int = 5,
        random_state: settings.Seed = None,
        sample_weight: Any = None,
    ) -> "PermutationImportances":
        """How far the trees' scores on their out-of-bag rows fall when a feature is shuffled.

        It needs a forest with `bootstrap=True`. Unlike `feature_importances_`, it gives noise
        nothing on average, however many values the noise has.

        X, y           the training rows, in the order that `fit` had them
        scoring        "accuracy" (the default) or "balanced_accuracy" for a classifier; "r2" (the
                       default), "neg_mean_squared_error" or "neg_mean_absolute_error" otherwise
        n_repeats      shuffles of each feature in each tree
        random_state   the seed of the shuffles
        sample_weight  (n_rows,) the rows' weights in the score

        Returns a Bunch that prints as a ranking, with `importances` (n_features, n_repeats),
        `importances_mean`, `importances_std`, `feature_names` and `scoring`.
        """
        from fasttree.inspection import permutation
        from fasttree.inspection.training_rows import check_draws, read_rows

        model = self._fitted_model()
        batches = getattr(self, "_batches", ())
        members = [(batch.sampling, seed) for batch in batches for seed in batch.seeds.tolist()]
        for batch in batches:
            batch.sampling.check_known()
        if not members or not all(own.bootstrap for own, _ in members):
            raise ValueError(
                "oob_permutation_importance needs a forest fitted with bootstrap=True: without it "
                "no row is out of bag. Use sklearn.inspection.permutation_importance on held-out "
                "rows."
            )
        scores = permutation.CLASS_SCORES if model.classes else permutation.REGRESSION_SCORES
        scoring = next(iter(scores)) if scoring is None else scoring
        settings.check_choice("scoring", scoring, scores)
        if scoring == "balanced_accuracy" and model.output_spec.n_outputs > 1:
            settings.refuse("scoring", scoring, "'accuracy' for several outputs")
        n_repeats = settings.check_count("n_repeats", n_repeats, 1)
        seeds = settings.forest_seeds(random_state, len(members))
        n_threads = choose_threads(self.n_jobs)
        counts = {batch.sampling.n_rows for batch in batches}
        rows = read_rows(self, model, X, y, sample_weight, counts, n_threads)

        def row_draws(number: int) -> np.ndarray:
            sampling, seed = members[number]
            return sampling.row_draws(seed)

        # A warm start may have had other rows, so each fit's first tree is checked.
        first = 0
        for batch in batches:
            check_draws(model, first, batch.tree_params, rows, row_draws(first), n_threads)
            first += len(batch.seeds)
        return permutation.permutation_importances(
            model, rows, row_draws, scoring, n_repeats, seeds, n_threads
        )
