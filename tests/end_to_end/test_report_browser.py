"""The report in headless Chromium, which is given only the files that these tests make."""

import os
import shutil

import pytest
from end_to_end.program import TIMEOUT_SECONDS, Stapes
from end_to_end.tones import RATE, write_manifest, write_noise, write_speech
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

MARKUP = "<b>a</b> &amp; <script>document.title = 'ran'</script>  <img src=x> \"c\" </dd><!--"
FILE = "<i>clip & 'co'.wav"
SPEAKER = "<u>Ann</u>\u202e"
PERSIAN = "من New York را دوست دارم"
CHINESE = "今天天气很好"

DECODE = """
const [audio, done] = arguments;
const bytes = Uint8Array.from(atob(audio.src.split(",")[1]), letter => letter.charCodeAt(0));
new OfflineAudioContext(1, 1, 16000).decodeAudioData(bytes.buffer).then(async sound => {
    audio.muted = true;
    await audio.play();
    audio.pause();
    const samples = sound.getChannelData(0);
    const power = samples.reduce((sum, sample) => sum + sample * sample, 0) / samples.length;
    done({player: audio.duration, decoded: sound.duration, level: Math.sqrt(power)});
}).catch(error => done({error: String(error)}));
"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    chromium, chromedriver = shutil.which("chromium"), shutil.which("chromedriver")
    assert chromium and chromedriver, "install chromium and chromium-driver"
    home = tmp_path_factory.mktemp("browser")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for switch in [
        "headless",
        "no-sandbox",  # which root and most containers cannot have
        "disable-gpu",
        "disable-dev-shm-usage",
        "disable-background-networking",
        "disable-component-update",
        "no-proxy-server",
        "host-resolver-rules=MAP * ~NOTFOUND",
        "autoplay-policy=no-user-gesture-required",
        "window-size=1200,900",
        f"user-data-dir={home / 'profile'}",
    ]:
        options.add_argument(f"--{switch}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # Whatever its profile, Chromium also writes in the user's home.
    environment = {key: value for key, value in os.environ.items() if not key.startswith("XDG_")}
    service = Service(chromedriver, env=environment | {"HOME": str(home)})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "localhost")  # or Selenium asks any proxy for the driver
        with webdriver.Chrome(service=service, options=options) as driver:
            driver.set_script_timeout(TIMEOUT_SECONDS)
            yield driver


@pytest.fixture(scope="module")
def pages(build, tmp_path_factory, model, training, english):
    """A run's page, and an evaluation's of Chinese. Only the long recording's stretch has sound."""
    folder = tmp_path_factory.mktemp("pages")
    clip = str(write_speech(folder / FILE, "a b c"))
    long = str(write_noise(folder / "long.wav", 3 * RATE, silence=30 * RATE))
    rows = [
        {"audio_filepath": clip, "text": MARKUP, "speaker": SPEAKER},
        {"audio_filepath": long, "offset": 0.5, "duration": 2.5, "text": PERSIAN},
        {"audio_filepath": long, "offset": 3.5, "duration": 1.5, "text": "silence"},
        english[0],
    ]
    stapes = Stapes(build / "stapes", folder, training)
    stapes.train(base=model, val=write_manifest(folder / "<em>dev.json", rows), exp="<s>run")
    rows = write_manifest(folder / "zh.json", [{"audio_filepath": long, "text": CHINESE}])
    stapes.run("eval", model=model, data=rows, report="zh.html", max_tokens=2, threads=1)
    return {"run": folder / "<s>run/report.html", "chinese": folder / "zh.html"}


@pytest.fixture
def page(browser, pages):
    browser.get(pages["run"].as_uri())
    yield browser
    assert browser.get_log("browser") == []


def select(within, selector):
    return within.find_elements(By.CSS_SELECTOR, selector)


def texts(within, selector):
    return [element.text for element in select(within, selector)]


def card_of(page, reference):
    (card,) = [c for c in select(page, "article") if texts(c, ".reference") == [reference]]
    return card


@pytest.mark.heavy
def test_the_plots_are_drawn(page):
    titles = ["Word error rate", "Character error rate", "Loss", "Learning rate"]
    assert texts(page, "#curves h3") == titles
    for figure in select(page, "#curves figure"):
        frame = select(figure, ".plot")[0].rect
        for line in select(figure, "polyline"):
            assert frame["width"] / 2 < line.rect["width"] < frame["width"]
            assert frame["y"] < line.rect["y"] < frame["y"] + frame["height"] - line.rect["height"]
    assert len(select(page, "#curves polyline")) == 5


@pytest.mark.heavy
def test_each_clip_plays_and_is_the_rows_own_stretch(page):
    noise = 3000 / 32768 / 3**0.5
    tones = 9000 / 32768 / 2
    for text, seconds, level in [(MARKUP, 0.48, tones), (PERSIAN, 2.5, noise), ("silence", 1.5, 0)]:
        sound = page.execute_async_script(DECODE, *select(card_of(page, text), "audio"))
        assert sound["decoded"] == pytest.approx(seconds, abs=0.001), sound
        assert sound["player"] == pytest.approx(seconds, abs=0.001)
        assert sound["level"] == pytest.approx(level, rel=0.15, abs=1e-4)


def test_markup_is_displayed_as_typed(page):
    card = card_of(page, MARKUP)
    assert texts(card, ".file") == [FILE]
    assert texts(card, ".speaker bdi") == ["<u>Ann</u>[U+202E]"]
    assert "<u>Ann</u>[U+202E]" in texts(page, "#by-speaker .name")
    assert texts(page, "h1") == ["<s>run"] and page.title == "<s>run · Training report"
    assert "<em>dev" in texts(page, "figcaption span")
    assert select(page, "script, img, article b, article i, u, s, em, [href]") == []
    assert all(
        url.startswith("data:")
        for url in [element.get_attribute("src") for element in select(page, "[src]")]
    )
    policy = select(page, "meta[http-equiv=Content-Security-Policy]")[0].get_attribute("content")
    assert policy.startswith("default-src 'none';") and "script" not in policy


@pytest.mark.heavy
def test_persian_reads_from_the_right_and_english_within_it_from_the_left(page):
    words = [word for word in select(card_of(page, PERSIAN), ".column > :first-child") if word.text]
    from_the_right = [word.text for word in sorted(words, key=lambda word: -word.rect["x"])]
    assert from_the_right == ["من", "york", "new", "را", "دوست", "دارم"]


@pytest.mark.heavy
def test_nothing_overflows_a_phone(page):
    phone = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    overflowing = page.execute_script(
        "return [...document.querySelectorAll('html, .card')]"
        ".filter(box => box.scrollWidth > box.clientWidth).map(box => box.innerText)"
    )
    page.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert overflowing == []


@pytest.mark.heavy
def test_chinese_is_aligned_by_character_and_a_long_recording_is_cut(browser, pages):
    browser.get(pages["chinese"].as_uri())
    assert texts(browser, "#scores h3") == ["Mixed error rate", "Character error rate"]
    assert [text for text in texts(browser, ".column del") if text] == list(CHINESE)
    assert texts(browser, ".player") == ["The first 30 s"]
    sound = browser.execute_async_script(DECODE, *select(browser, "audio"))
    assert sound["decoded"] == pytest.approx(30, abs=0.001)
    assert pages["chinese"].stat().st_size < 200_000
