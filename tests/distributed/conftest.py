import pytest
from clusters import share_nodes, start_client

from fasttree.distributed import grow as back_end

_CLIENT = pytest.StashKey()


@pytest.fixture(scope="module", autouse=True)
def client(request):
    """One cluster for this folder. A session's would stay every later test's current client."""
    folder = request.node.parent
    if _CLIENT not in folder.stash:
        client = folder.stash[_CLIENT] = start_client()
        folder.addfinalizer(client.cluster.close)
        folder.addfinalizer(client.close)
        folder.addfinalizer(lambda: folder.stash.__delitem__(_CLIENT))
    return folder.stash[_CLIENT]


@pytest.fixture
def by_rows_only(monkeypatch):
    monkeypatch.setattr(back_end, "_TABLE_SHARE", 1e-9)
    share_nodes(monkeypatch, 1000)
