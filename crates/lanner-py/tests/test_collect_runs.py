"""Which work a run does: after a kill, with more photos, with bad files, and with lists of pairs."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from functools import partial

import lanner
import pytest
from databases import content, query, tried

collect = partial(lanner.collect, max_features=150, device="cpu")


def command(folder, database, *flags):
    words = ["collect", folder, "--colmap", database, "--max-features", "150", "--device", "cpu", *flags]
    return [sys.executable, "-m", "lanner", *words]


@pytest.fixture
def folder(survey, tmp_path):
    return shutil.copytree(survey[1], tmp_path / "photos")


@pytest.fixture
def database(tmp_path):
    return tmp_path / "photos.db"


def count(database, table):
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True)) as connection:
        return connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
    return 0


def test_killed_runs_resume_without_losing_or_repeating(flight, database, tmp_path):
    for table, goal in [("sqlite_master", 1), ("images", 20), ("matches", 1), ("matches", 900)]:
        with subprocess.Popen(command(flight, database, "--threads", "1"), stdout=subprocess.DEVNULL) as process:
            while count(database, table) < goal and process.poll() is None:
                pass
            process.kill()
    before = [count(database, table) for table in ("images", "matches")]
    found = collect(flight, database)
    assert before[1] >= 900
    assert (found.new_photos, found.new_pairs) == (70 - before[0], 2415 - before[1])
    collect(flight, tmp_path / "whole.db")
    assert content(database) == content(tmp_path / "whole.db")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["photos.db", "whole.db"]


def test_progress_rises_to_one_and_can_cancel(flight, database):
    def stop(share):
        with pytest.raises(lanner.DatabaseError, match="another run is writing it"):
            collect(flight, database)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        collect(flight, database, progress=stop)
    shares = []
    assert collect(flight, database, progress=shares.append).pairs == 2415
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_only_new_and_changed_photos_are_done(folder, database, tmp_path):
    (folder / "3.jpg").rename(tmp_path / "3.jpg")
    collect(folder, database)
    old = content(database)["matches"]
    (tmp_path / "3.jpg").rename(folder / "3.jpg")
    os.utime(folder / "1.jpg", (1e9, 1e9))
    found = collect(folder, database)
    assert (found.new_photos, found.new_pairs, found.pairs) == (1, 5, 15)
    assert set(old) < set(content(database)["matches"])

    shutil.copy(folder / "5.jpg", folder / "2.jpg")
    (folder / "4.jpg").write_text("damaged")
    (folder / "6.jpg").unlink()
    with pytest.warns(UserWarning, match="skipped 4.jpg"):
        found = collect(folder, database)
    assert (found.photos, found.new_photos, found.new_pairs, found.pairs) == (6, 1, 5, 15)
    assert {len(content(database)[table]) for table in ("keypoints", "frames", "frame_data", "lanner_files")} == {6}


def test_other_files_are_never_overwritten(folder, database, tmp_path):
    query(foreign := tmp_path / "foreign.db", "CREATE TABLE images (name TEXT)")
    for path in foreign, folder / "1.jpg":
        before = path.read_bytes()
        with pytest.raises(lanner.DatabaseError, match="not a database that Lanner made"):
            collect(folder, path)
        assert path.read_bytes() == before

    collect(folder, database)
    before = content(database)
    with pytest.raises(lanner.DatabaseError, match="made with max_features 150, not 100"):
        collect(folder, database, max_features=100)
    (other := tmp_path / "other").mkdir()
    shutil.copy(folder / "2.jpg", other / "1.jpg")
    with pytest.raises(lanner.DatabaseError, match="other photos under the same names"):
        collect(other, database)
    assert content(database) == before
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript("UPDATE lanner_settings SET value = 2 WHERE name = 'format_version'")
    with pytest.raises(lanner.DatabaseError, match="needs a later Lanner"):
        collect(folder, database)


def test_the_command_reports_bad_files_and_keeps_names_as_text(folder, database):
    names = ["x'); DROP TABLE images; --.JPG", "deep/é 写真.jpg", "no extension"]
    (folder / "deep").mkdir()
    for old, new in zip("123", names, strict=True):
        (folder / f"{old}.jpg").rename(folder / new)
    for name in "notes.txt", "._4.jpg", "broken.png", "phone.HEIC":
        (folder / name).write_text("This is no photo, whatever it is called.")
    (folder / "cut.jpg").write_bytes((folder / "4.jpg").read_bytes()[:9000])
    outcome = subprocess.run(command(folder, database, "--json"), capture_output=True, text=True)
    assert outcome.returncode == 2
    assert [file["name"] for file in json.loads(outcome.stdout)["skipped"]] == ["broken.png", "cut.jpg", "phone.HEIC"]
    assert "skipped broken.png" in outcome.stderr
    assert {name for (name,) in query(database, "SELECT name FROM images")} == {*names, "4.jpg", "5.jpg", "6.jpg"}


def test_the_exit_status_tells_whether_a_pair_is_verified(folder, database, tmp_path):
    assert subprocess.run(command(folder, database)).returncode == 0
    assert subprocess.run(command(folder, tmp_path / "strict.db", "--ratio", "0.01")).returncode == 1


def test_a_window_follows_the_numbers_in_names(flight, database):
    assert collect(flight, database, window=2).pairs == 137
    assert tried(database) == {
        tuple(sorted([f"{one}.jpg", f"{one + step}.jpg"])) for step in (1, 2) for one in range(1, 71 - step)
    }
    assert collect(flight, database, window=3).new_pairs == 67


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("1.jpg 2.jpg 0.93 good\n# a note\n\n2.jpg 1.jpg\n3.jpg 3.jpg\nmy é, 1.jpg 3.jpg", "utf-8"),
        ('Pairs\r\nfirst,second\r\n"1.jpg","2.jpg",\r\n,,\r\n"my é, 1.jpg","3.jpg",\r\n', "utf-8-sig"),
        (".\\1.jpg\t./2.jpg \r3.jpg ; {}/my é, 1.jpg\r", "utf-16"),
    ],
)
def test_lists_are_read_as_people_save_them(folder, database, tmp_path, text, encoding):
    (folder / "4.jpg").rename(folder / "my é, 1.jpg")
    (tmp_path / "pairs.txt").write_bytes(text.format(folder).encode(encoding))
    collect(folder, database, pairs=tmp_path / "pairs.txt")
    assert tried(database) == {("1.jpg", "2.jpg"), ("3.jpg", "my é, 1.jpg")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1.jpg 2.jpg\n1.jpg 9.jpg", 'line 2: "9.jpg" is not a photo'),
        ("8.jpg 9.jpg\n1.jpg 2.jpg", "line 1: .* does not name two photos"),
        ("1.jpg", "does not name two photos"),
        ("1.jpg 2.jpg 3.jpg", "line 1"),
        ("1 2", "names no pair"),
    ],
)
def test_a_bad_list_is_refused_with_its_line(folder, database, tmp_path, text, message):
    (tmp_path / "pairs.txt").write_text(text)
    with pytest.raises(lanner.InvalidInputError, match=message):
        collect(folder, database, pairs=tmp_path / "pairs.txt")


def test_bad_arguments_are_named_and_make_no_file(folder, database, tmp_path):
    for name, value in [
        ("window", 0),
        ("max_features", -1),
        ("max_size", 1),
        ("ratio", 2),
        ("threshold", float("nan")),
    ]:
        with pytest.raises(lanner.InvalidInputError, match=name):
            collect(folder, database, **{name: value})
    with pytest.raises(FileNotFoundError):
        collect(tmp_path / "missing", database)
    (tmp_path / "empty").mkdir()
    with pytest.raises(lanner.InvalidInputError, match="has no photos"):
        collect(tmp_path / "empty", database)
    assert not database.exists()
