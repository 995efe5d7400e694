"""Fit trees and forests. The estimators and the command line both call this package.

`tree.fit_tree` and `forest.ForestTrainer` take a `ModelSpec` and a `FitInput`, and give a `Model`:

1. `training_set` opens X and reads y and the weights, with `targets`, `labels` and `weights`.
   If some weights are 0, it infers the levels and units of time again without those rows.
2. `params` checks the settings against that input.
3. `growth` has the bins made and the trees grown, then prunes and clips them.

An `Executor` runs every step that touches all rows. Importing this does not load scikit-learn.
"""
