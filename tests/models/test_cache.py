import errno
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tercet.errors import SetupError
from tercet.model.cache import cached_entry, list_entries, remove_entry

pytestmark = pytest.mark.usefixtures("cache")

KILLED_BUILD = """
import os
from tercet.model.cache import cached_entry

def build(folder):
    (folder / "half").write_text("ha")
    os._exit(9)

cached_entry("graph", "key", "tiny", build)
"""


def write_whole(folder):
    (folder / "weights").write_text("whole")


def entry(build=write_whole, key="key"):
    return cached_entry("graph", key, "tiny", build)


def test_an_entry_is_built_once_for_each_key():
    first = entry()
    assert entry(pytest.fail) == first
    assert entry(key="other") != first
    assert (first / "weights").read_text() == "whole"


def test_of_concurrent_callers_one_builds_and_all_see_it_whole():
    builds, together = [], threading.Barrier(4)

    def build(folder):
        builds.append(folder)
        threading.Event().wait(0.1)
        write_whole(folder)

    def read(_):
        together.wait()
        return (entry(build) / "weights").read_text()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(read, range(4))) == ["whole"] * 4
    assert len(builds) == 1


def test_a_killed_build_is_listed_as_unfinished_and_then_replaced():
    assert subprocess.run([sys.executable, "-c", KILLED_BUILD], check=False).returncode == 9
    assert [each.label for each in list_entries()] == [None]
    assert not (entry() / "half").exists()
    assert [each.label for each in list_entries()] == ["tiny"]


def test_a_full_disk_is_named_and_leaves_nothing():
    def fill(folder):
        write_whole(folder)
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(SetupError, match=r"Cannot write tiny .* the disk is full"):
        entry(fill)
    assert not list(list_entries())


def test_an_entry_that_lost_bytes_is_built_again():
    (entry() / "weights").write_text("wh")
    assert (entry() / "weights").read_text() == "whole"


def test_a_build_in_progress_is_not_removed():
    removals = []

    def build(folder):
        write_whole(folder)
        removals.extend(remove_entry(each) for each in list_entries())

    assert (entry(build) / "weights").read_text() == "whole"
    assert removals == [False]


def test_other_files_in_the_folder_are_not_entries(cache):
    (cache / "photos" / ("a" * 24)).mkdir(parents=True)
    assert not list(list_entries())


def test_an_entry_goes_once_another_has_its_label_and_it_is_a_week_unused():
    def age(folder, days):
        then = time.time() - days * 24 * 3600
        for file in folder.iterdir():
            os.utime(file, (then, then))

    old, recent, reused = entry(key="old"), entry(key="recent"), entry(key="reused")
    unrelated = cached_entry("graph", "unrelated", "another model", write_whole)
    for folder in (reused, unrelated):
        age(folder, 8)
    entry(pytest.fail, key="reused")
    age(old, 8)
    age(recent, 6)
    new = entry(key="new")
    assert {each.path for each in list_entries()} == {recent, reused, unrelated, new}
