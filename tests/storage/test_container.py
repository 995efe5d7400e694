import os
import stat

import numpy as np
import pytest

from fasttree.storage.atomic import replacing
from fasttree.storage.container import UnreadableFile, open_container, write_container


def test_an_array_written_in_pieces_is_mapped_aligned_and_checked(tmp_path):
    codes, path = np.arange(3000, dtype=np.uint16).reshape(-1, 3), tmp_path / "table"
    with write_container(path, "table", 1) as out:
        out.add("odd", np.ones(3, ">i2"))
        with out.pieces("codes", codes.dtype, codes.shape) as append:
            for piece in np.array_split(np.asfortranarray(codes), 7):
                append(piece)
    with open_container(path, "table", 1) as source:
        mapped = source.mapped("codes")
        assert source.array("odd").tolist() == [1, 1, 1]
    assert np.array_equal(mapped, codes) and mapped.ctypes.data % 64 == 0
    mapped[0] = 9
    assert np.array_equal(np.load(path)["codes"], codes)
    altered = bytearray(path.read_bytes())
    altered[mapped.offset] ^= 1
    (other := tmp_path / "other").write_bytes(altered)
    with (
        pytest.raises(UnreadableFile, match="checksum"),
        open_container(other, "table", 1) as source,
    ):
        source.mapped("codes")


def test_too_few_pieces_leave_no_file(tmp_path):
    with (
        pytest.raises(ValueError, match="do not add up"),
        write_container(tmp_path / "table", "table", 1) as out,
        out.pieces("codes", float, (3,)) as append,
    ):
        append(np.ones(2))
    assert not list(tmp_path.iterdir())


def test_an_interruption_leaves_the_former_file(tmp_path):
    (path := tmp_path / "out.csv").write_text("former")
    with pytest.raises(KeyboardInterrupt), replacing(path) as temporary:
        assert temporary.suffix == ".csv"
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "former"


@pytest.mark.skipif(os.name != "posix", reason="Links and modes are POSIX's.")
def test_links_and_permissions_are_kept(tmp_path):
    (path := tmp_path / "private").touch(0o600)
    (link := tmp_path / "link").symlink_to(path)
    with replacing(link) as temporary:
        temporary.write_text("new")
    assert link.is_symlink() and path.read_text() == "new"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_device_is_written_to_and_not_replaced():
    with write_container(os.devnull, "table", 1) as out:
        out.add("ones", np.ones(5000))
    assert not os.path.isfile(os.devnull)


def test_an_error_names_the_file_that_was_asked_for(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.out'"), replacing(tmp_path / "absent/out"):
        pass
