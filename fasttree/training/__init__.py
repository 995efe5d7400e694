"""Fit trees and forests without an estimator. Nothing here imports scikit-learn on import."""
