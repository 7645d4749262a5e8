"""What is moved to a temporary file comes back as it was."""

import random
import tempfile

import pytest

from poolemu.emulator.errors import BadInput
from poolemu.emulator.storage import shelf


@pytest.fixture(autouse=True)
def small_buffer(monkeypatch):
    monkeypatch.setattr(shelf, "_BUFFER_BYTES", 50)


def test_a_shelf_acts_as_a_list_whatever_part_of_it_is_in_the_file():
    draw, ours, plain = random.Random(0), shelf.Shelf(), []
    for _ in range(400):
        if draw.random() < 0.1:
            del plain[draw.randint(0, len(plain)) :]
            ours.truncate(len(plain))
        else:
            plain.append(draw.randbytes(draw.randrange(40)))
            assert ours.append(plain[-1]) == len(plain) - 1
        assert list(ours) == plain


def test_a_temporary_folder_that_cannot_be_written_is_named_as_the_cause(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(BadInput, match="set TMPDIR"):
        shelf.Shelf().append(b"x" * 100)
