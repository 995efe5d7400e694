import probes
import pytest


@pytest.fixture(params=range(len(probes.SHAPES)), ids=probes.SHAPE_IDS)
def shaped(request):
    return probes.shaped(request.param)


@pytest.fixture(params=probes.TABLE_MODELS, ids=lambda pair: pair[0])
def on_table(request):
    return probes.on_table(*request.param)
