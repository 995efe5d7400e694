"""The scikit-learn classes. They hold settings and a fitted `Model`, and no algorithm.

`estimator` has the methods of every model, `tasks` those of classifiers and regressors, and
`base_tree` and `base_forest` those of single trees and forests. `trees` and `forests` combine them
into the eight public classes. Fitting itself is in `fasttree.training`.
"""
