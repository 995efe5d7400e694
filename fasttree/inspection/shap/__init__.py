"""Exact SHAP values. `fasttree_kernels.cpu.model.shap` explains the methods.

==================  ==============================================================================
`forest`            measures a model's trees once, for all explainers
`explainer`         cuts rows into tiles, shares them among threads, and shapes the results
`path_dependent`    values and interaction values, with the training weight as the background
`interventional`    values against background rows
`tree_explainer`    all those behind the interface of the shap package, which only it imports
==================  ==============================================================================
"""
