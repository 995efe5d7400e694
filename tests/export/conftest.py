import probes
import pytest


@pytest.fixture(params=range(len(probes.SHAPES)), ids=probes.SHAPE_IDS)
def shaped(request):
    return probes.shaped(request.param)


@pytest.fixture(params=probes.TABLE_MODELS, ids=lambda pair: pair[0])
def on_table(request):
    return probes.on_table(*request.param)


@pytest.fixture(params=[1900, 65_535], ids=["pooled", "unpooled"])
def on_many_levels(request):
    return probes.on_many_levels(request.param)
