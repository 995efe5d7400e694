"""scikit-learn's exception type and settings, for code that must not import scikit-learn.

That import takes a second. A program that has not made it can neither catch scikit-learn's
exceptions nor have changed its settings.
"""

import sys
from typing import Any


def parameter_error(message: str) -> ValueError:
    """The error for a bad setting or argument. scikit-learn's is a TypeError too."""
    module = sys.modules.get("sklearn.utils._param_validation")
    return getattr(module, "InvalidParameterError", ValueError)(message)


def make_csr(values: Any, columns: Any, row_starts: Any, shape: tuple[int, int]) -> Any:
    """A CSR matrix, or a CSR array if scikit-learn's `sparse_interface` asks for arrays."""
    from scipy import sparse  # It is slow to import.

    config: dict[str, Any] = getattr(sys.modules.get("sklearn"), "get_config", dict)()
    wants_arrays = config.get("sparse_interface") == "sparray"
    csr_type = sparse.csr_array if wants_arrays else sparse.csr_matrix
    return csr_type((values, columns, row_starts), shape)
