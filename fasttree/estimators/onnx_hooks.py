"""The three methods by which skl2onnx asks an estimator that it does not know how to convert it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from fasttree.estimators.fitted import ModelHolder


class OnnxHooks(ModelHolder):
    """For classifiers and regressors."""

    def onnx_parser(self) -> Callable[..., list[Any]]:
        """For skl2onnx, which calls it: how to declare the model's outputs.

        Returns
        -------
        callable
            It takes skl2onnx's scope and the inputs.
        """
        from fasttree.export import onnx_pipeline

        if self._model_kind.keeps_targets:
            raise TypeError("ONNX holds means, not quantiles. Convert to_mean_forest().")
        onnx_pipeline.register(type(self))
        return partial(onnx_pipeline.declare_outputs, self)

    def onnx_shape_calculator(self) -> Callable[[Any], None]:
        """For skl2onnx, which calls it: how to find the types of the outputs.

        Returns
        -------
        callable
            It takes skl2onnx's operator.
        """
        from fasttree.export.onnx_pipeline import set_output_types

        return set_output_types

    def onnx_converter(self) -> Callable[[Any, Any, Any], None]:
        """For skl2onnx, which calls it: how to write the trees into its graph.

        Returns
        -------
        callable
            It takes skl2onnx's scope, operator and container.
        """
        from fasttree.export.onnx_pipeline import convert

        return convert
