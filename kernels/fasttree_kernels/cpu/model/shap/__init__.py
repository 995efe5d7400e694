"""Path-dependent TreeSHAP, as an integral over the chance t that each feature is known.

A feature's Shapley value is the integral, over t in [0, 1], of the expected prediction's derivative
by that feature's own chance. Call a split's children heavy and light, by their training weight.
At a split, a row then goes to the light child with the chance

    turn = share + known(t) * pull

`share` is that child's part of the weight. `pull` is 1 - share if the row goes there, -share if it
does not, and 0 if the row has left the path at an earlier split on the same feature. Those earlier
splits let the part p of the weight through, so known(t) = t / (t + (1 - t) * p).

On the way down, `reach` is the product of such chances. On the way up, a subtree's mean is
heavy + turn * (light - heavy), and the split adds reach * known'(t) * pull * (light - heavy) to
its feature's derivative. Only chances and means are formed, so no depth makes this unstable.
The integral is a weighted sum over the points of a Gauss-Legendre quadrature.

`measure` runs once for a model. `many_rows` then visits each tree depth first, with rows in the
vector lanes. A single row would leave those empty, so `one_row` puts the points there, and does the
same arithmetic in the same order. Both use `state` and `path`. `interactions` extends them
to pairs of features. `background` has a method of its own, for values against background rows.
"""
