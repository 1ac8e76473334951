"""The review page of 500 cases, in headless Chromium."""

import dataclasses
import io
import shutil

import numpy as np
import pytest
from PIL import Image

from mpunet.imaging.study import Scan
from mpunet.imaging.volume import Volume
from mpunet.models.registry import find_model
from mpunet.reporting import review_page
from mpunet.reporting.review_page import ReviewCase, render_review_image, write_review_page

CONFIG = find_model("brain").config
CASE_COUNT = 500
MARKUP = """</td></script><b id="markup">'&amp; Müller 患者</b>"""
INDEX_TO_LPS = np.diag([4.0, 4.0, 4.0, 1.0])[:, [2, 1, 0, 3]]


def render_image(keys=("t1", "t1ce", "t2", "flair"), visible_keys=("t1ce", "flair")):
    """Only `visible_keys` show the lesion. FLAIR is stored 40 mm from its aligned position."""
    mask = np.zeros((30, 30, 30), np.uint8)
    mask[10:20, 10:20, 10:20] = 1
    transforms = {key: np.eye(4) for key in keys}
    transforms.get("flair", np.eye(4))[0, 3] = 40
    study = {
        key: Scan(key, Volume(mask * (key in visible_keys), np.linalg.inv(matrix) @ INDEX_TO_LPS))
        for key, matrix in transforms.items()
    }
    return render_review_image(study, transforms, "t1ce", Volume(3 * mask, INDEX_TO_LPS), CONFIG)


def generate_cases(image_path):
    rng = np.random.default_rng(0)
    cases = [
        ReviewCase(
            f"case{index}",
            "ok",
            volumes_ml={"Whole tumour": rng.uniform(1, 200), "Tumour core": rng.uniform(1, 50)},
            certainty={"Whole tumour": rng.uniform(0.8, 1), "Tumour core": 1.0},
            image_path=image_path,
        )
        for index in range(CASE_COUNT)
    ]
    changes = {
        7: {"status": "not run", "volumes_ml": {}, "certainty": {}, "image_path": None},
        20: {"status": "warning", "edited": True, "certainty": {"Whole tumour": 0.1}},
        100: {"certainty": {"Whole tumour": 0.99, "Tumour core": 0.3}},
        200: {"volumes_ml": {"Whole tumour": 0.0}, "certainty": {"Whole tumour": 1.0}},
        300: {"status": "warning", "name": MARKUP, "message": MARKUP, "series": {"t2": MARKUP}},
        400: {"status": "failed", "volumes_ml": {}, "image_path": image_path.with_name("missing")},
    }
    return [dataclasses.replace(case, **changes.get(i, {})) for i, case in enumerate(cases)]


@pytest.fixture(scope="module")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    if not (driver_path := shutil.which("chromedriver")):
        pytest.skip("chromedriver is not installed")
    options = webdriver.ChromeOptions()
    # Chromium does not start as root, as in a container, with its sandbox.
    for argument in ("--headless", "--no-sandbox", "--disable-dev-shm-usage"):
        options.add_argument(argument)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver_path)) as driver:
        driver.set_window_size(1400, 900)
        yield driver


@pytest.fixture(scope="module")
def page_path(tmp_path_factory):
    """The page alone: its images have been deleted."""
    image_path = tmp_path_factory.mktemp("review") / "case.webp"
    image_path.write_bytes(render_image())
    write_review_page(image_path.with_name("review.html"), CONFIG, generate_cases(image_path))
    image_path.unlink()
    return image_path.with_name("review.html")


@pytest.fixture
def page(browser, page_path):
    browser.get(page_path.as_uri())
    yield browser
    assert browser.get_log("browser") == []


def read_texts(page, selector):
    script = """return [...document.querySelectorAll(arguments[0])]
        .filter(element => element.checkVisibility()).map(element => element.textContent)"""
    return page.execute_script(script, selector)


def read_column(page, title):
    return read_texts(page, f"td:nth-child({read_texts(page, 'th').index(title) + 1})")


def click_header(page, title):
    page.find_element("xpath", f"//button[text()='{title}']").click()


def decode_images(page):
    """Return the width of each image, once all have loaded."""
    script = """return Promise.all([...document.images].map(image => {
        image.loading = "eager";
        return image.complete || new Promise(resolve => image.onload = image.onerror = resolve);
    })).then(() => [...document.images].map(image => image.naturalWidth))"""
    return page.execute_script(script)


def test_doubtful_cases_come_first(page):
    names = read_column(page, "Case")
    assert names[:4] + names[-2:] == ["case400", MARKUP, "case200", "case100", "case20", "case7"]
    certainties = read_column(page, "Certainty")[3:-2]
    assert len(names) == CASE_COUNT and certainties == sorted(certainties)


def test_volumes_sort_numerically_with_empty_cells_last(page):
    for descending in (False, True):
        click_header(page, "Whole tumour, mL")
        cells = read_column(page, "Whole tumour, mL")
        volumes = list(map(float, cells[:-2]))
        assert volumes == sorted(volumes, reverse=descending) and cells[-2:] == ["", ""]


def test_names_sort_naturally_and_the_images_follow(page):
    click_header(page, "Case")
    names = read_column(page, "Case")
    assert names[1:13] == [f"case{index}" for index in range(12)]
    assert [text.rpartition(":")[0] for text in read_texts(page, "h2")] == names


def test_filter_hides_other_rows_and_images(page):
    page.find_element("id", "filter").send_keys("Edited")
    assert read_column(page, "Case") == ["case20"] and len(read_texts(page, "img")) == 1


def test_name_links_to_its_image(page):
    page.find_element("link text", "case100").click()
    script = "return document.querySelector(':target img').getBoundingClientRect().top"
    assert read_texts(page, ":target h2")[0].startswith("case100:")
    assert 0 <= page.execute_script(script) < 200


def test_every_image_is_embedded(page):
    widths = decode_images(page)
    assert len(widths) == CASE_COUNT - 2 and min(widths) > 900


def test_markup_is_shown_as_text(page):
    assert not page.find_elements("id", "markup")
    assert MARKUP in read_column(page, "Message") and f"T2: {MARKUP}" in read_texts(page, "p")


def test_images_beyond_the_limit_are_linked(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(review_page, "MAX_EMBEDDED_IMAGES", 1)
    image_path = tmp_path / "a #1 %20.png"
    Image.new("RGB", (9, 6)).save(image_path)
    write_review_page(
        tmp_path / "a.html", CONFIG, [ReviewCase("", "ok", image_path=image_path)] * 2
    )
    assert (tmp_path / "a.html").read_text("utf-8").count("data:image/png") == 1
    browser.get((tmp_path / "a.html").as_uri())
    assert decode_images(browser) == [9, 9]


def test_undecodable_file_name_is_written(tmp_path):
    write_review_page(tmp_path / "a.html", CONFIG, [ReviewCase("M\udcfcller", "ok")])
    assert "M\\udcfcller" in (tmp_path / "a.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("keys", "visible_keys"),
    [
        (("t1", "t1ce", "t2", "flair"), ("t1ce", "flair")),
        (("t1", "t1ce", "t2"), ("t1ce", "t2")),
        (("t1ce",), ("t1ce",)),
    ],
)
def test_image_outlines_the_lesion_on_each_aligned_sequence(keys, visible_keys):
    pixels = np.asarray(Image.open(io.BytesIO(render_image(keys, visible_keys)))).astype(int)
    assert len(pixels) == 324 * len(visible_keys)
    for row in np.split(pixels, len(visible_keys)):
        axial = row[30:-40, 30:294]  # without the annotations
        outline = np.argwhere(axial[..., 0] - axial[..., 2] > 80)
        lesion = np.argwhere(axial.min(axis=2) > 150)
        assert outline.mean(axis=0) == pytest.approx(lesion.mean(axis=0), abs=2)
