"""Cascade files as people have them, and broken ones."""

import re

import cv2
import lanner
import numpy as np
import pytest

NEW = """<?xml version="1.0"?>
<opencv_storage><cascade>
<stageType>BOOST</stageType><featureType>HAAR</featureType>
<height>12</height><width>10</width><featureParams><maxCatCount>0</maxCatCount></featureParams>
<stages><_><stageThreshold>0.3</stageThreshold><weakClassifiers><_>
<internalNodes>2 1 0 1.e-02 0 -1 1 0.1 -2 -3 1 -0.1</internalNodes>
<leafValues>-1. 0.5 0.7 -0.2</leafValues></_></weakClassifiers></_></stages>
<features><_><rects><_>0 0 10 12 -1.</_><_>0 0 5 12 2.</_></rects></_>
<_><rects><_>4 1 6 4 -1.</_><_>4 1 3 4 2.1</_></rects><tilted>1</tilted></_></features>
</cascade></opencv_storage>
"""
UPRIGHT = "<feature><rects><_>0 0 10 12 -1.</_><_>0 0 5 12 2.</_></rects><tilted>0</tilted></feature>"
TILTED = "<feature><rects><_>4 1 6 4 -1.</_><_>4 1 3 4 2.1</_></rects><tilted>1</tilted></feature>"
OLD = f"""<?xml version="1.0"?>
<opencv_storage><old type_id="opencv-haar-classifier"><size>10 12</size><stages><_><trees><_>
<_>{UPRIGHT}<threshold>1.e-02</threshold><left_node>2</left_node><right_node>1</right_node></_>
<_>{TILTED}<threshold>0.1</threshold><left_val>-1.</left_val><right_val>0.5</right_val></_>
<_>{TILTED}<threshold>-0.1</threshold><left_val>0.7</left_val><right_val>-0.2</right_val></_>
</_></trees><stage_threshold>0.3</stage_threshold><parent>-1</parent><next>-1</next></_></stages></old>
</opencv_storage>
"""


def load(folder, content):
    (path := folder / "cascade é.xml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return lanner.Cascade(path)


@pytest.mark.parametrize(
    "content",
    [
        NEW,
        OLD,
        NEW.replace("\n", "\r\n").encode("utf-8-sig"),
        OLD.encode("utf-16"),
        ("\n" + NEW.replace("?>", "?><!------ Castrillón -- 2011 ------>")).encode("latin-1"),
        NEW.replace(" 0 -1 ", "\t0 <!-- second -->\n-1 "),
    ],
    ids=["new", "old", "windows", "utf-16", "licence", "comment"],
)
def test_forms_of_one_cascade_give_opencvs_windows(photo, tmp_path, content):
    (clean := tmp_path / "clean.xml").write_text(NEW)
    expected = cv2.CascadeClassifier(clean).detectMultiScale(photo, minNeighbors=0)
    found = load(tmp_path, content).detect(photo, min_neighbors=0, device="cpu")
    assert len(found) > 1000
    assert sorted(found.tolist()) == sorted(np.asarray(expected).tolist())


@pytest.mark.parametrize(
    ("text", "good", "bad", "message"),
    [
        (NEW, "HAAR", "HOG", 'line 3: featureType is "HOG", but must be HAAR or LBP'),
        (NEW, "<height>12", "<height>-12", "line 4: the window is 10x-12"),
        (NEW, "<height>12", "<height>99999", "line 4: the window is 10x99999"),
        (NEW, "0 0 10 12", "1 0 10 12", "line 8: the rectangle [1, 0, 10, 12] reaches outside the 10x12 window"),
        (NEW, "4 1 6 4", "3 1 6 4", "line 9: the rectangle [3, 1, 6, 4] reaches outside"),
        (NEW, "4 1 6 4", "4 3 6 4", "line 9: the rectangle [4, 3, 6, 4] reaches outside"),
        (NEW, "0 0 5 12", "0 0 -5 12", "line 8: the rectangle [0, 0, -5, 12] reaches outside"),
        (NEW, "0 0 5 12", "0 0 5.5 12", "line 8: 5.5 is not a 32-bit integer"),
        (NEW, "2 1 0 1.e", "3 1 0 1.e", "line 6: node 3 is out of range, as there are 3"),
        (NEW, "-2 -3", "-2 -4", "line 6: leaf 4 is out of range"),
        (NEW, "2 1 0 1.e", "2 1 2 1.e", "line 6: feature 2 is out of range"),
        (NEW, "-2 -3", "-2 2", "line 6: node 2 is reached twice, as in a cycle"),
        (NEW, "2 1 0 1.e", "2 0 0 1.e", "line 6: node 1 is never reached"),
        (NEW, " -0.2<", "<", "line 6: 12 numbers and 3 leaves are no tree"),
        (NEW, "0.5 0.7", "0,5 0,7", 'line 7: "0,5" is not a finite number'),
        (NEW, ">0.3<", ">nan<", 'line 5: "nan" is not a finite number'),
        (NEW, "<stageThreshold>0.3</stageThreshold>", "", "line 5: <stageThreshold> is missing"),
        (NEW, "</features>", "</feature>", "line 9: expected 'features' tag"),
        (NEW, "opencv_storage", "html", "line 10: the file ends without <opencv_storage>"),
        (OLD, "<left_node>2", "<left_node>0", "line 2: node 0 is reached twice"),
        (OLD, "<left_node>2", "<left_node>7", "line 3: node 7 is out of range"),
        (OLD, "stages>", "layers>", "line 2: there is no cascade"),
    ],
    ids=lambda value: {NEW: "new", OLD: "old"}.get(value, value),
)
def test_faults_are_named_with_their_line(tmp_path, text, good, bad, message):
    with pytest.raises(lanner.DecodeError, match=re.escape(f"cascade é.xml: {message}")):
        load(tmp_path, text.replace(good, bad))


def test_missing_cut_and_huge_files_are_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.xml"):
        lanner.Cascade(tmp_path / "absent.xml")
    for length in range(0, len(NEW) - 1, 7):
        last_line = max(1, len(NEW[:length].splitlines()))
        with pytest.raises(lanner.DecodeError, match=f"line {last_line}: the file (is cut short|ends without)"):
            load(tmp_path, NEW[:length])
    with pytest.raises(lanner.DecodeError, match="64 MiB"):
        load(tmp_path, bytes(65 << 20))


def test_any_changed_number_gives_a_result_or_an_error(photo, tmp_path):
    rng, numbers, loaded = np.random.default_rng(0), [*re.finditer(r"(?<=[> ])-?[\d.]+(?=[< ])", NEW)], 0
    for number in rng.choice(numbers, 300):
        value = rng.choice(["0", "-1", "3", "11", "1e38", "-1e38", "1e-44", "2147483647", "-2147483648", ""])
        try:
            cascade = load(tmp_path, NEW[: number.start()] + value + NEW[number.end() :])
        except lanner.DecodeError:
            continue
        assert np.isfinite(cascade.detect(photo[:40, :40], details=True, device="cpu").confidences).all()
        loaded += 1
    assert 50 < loaded < 250
