"""The page as a person sees it, in headless Chromium."""

import re

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.support.expected_conditions import alert_is_present

from tests.integration.watching import request
from tests.support.system import LOOPBACK, NotYet, wait_for


def start_chromium():
    options = webdriver.ChromeOptions()
    for flag in ("headless", "no-sandbox", "disable-gpu", "disable-dev-shm-usage",
                 "disable-background-networking", "no-proxy-server",
                 "force-prefers-reduced-motion",
                 f"host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {LOOPBACK}"):
        options.add_argument(f"--{flag}")
    options.ignore_local_proxy_environment_variables()
    return webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options)


class Page:
    def __init__(self, browser, ferry, screen=(1280, 1000)):
        self.browser = browser
        address = f"{LOOPBACK}:{ferry.config['listen'].rpartition(':')[2]}"
        wait_for(lambda: request(address, "/healthz"), "the listener")
        browser.get("about:blank")
        browser.get_log("browser")
        self.resize(*screen)
        browser.get(f"http://{address}/")

    def resize(self, width, height):
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500})

    def _each(self, selector, expression, condition="true"):
        """A JavaScript expression of `e`, for each visible element that meets the condition."""
        return self.browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])]"
            f".filter((e) => e.checkVisibility() && ({condition})).map((e) => {expression})",
            selector)

    def text(self, selector):
        """Of the first such element that is shown."""
        return next(iter(self._each(selector, "e.innerText")), "")

    def wait_for(self, selector, pattern):
        def shows():
            if not re.search(pattern, text := self.text(selector)):
                raise NotYet(f"it has {text[:1000]!r}")
            return True

        wait_for(shows, f"{pattern!r} in {selector}")

    def green(self):
        """The texts that are drawn in green."""
        colors = self._each("body *", "[e.innerText, getComputedStyle(e).color]",
                            "e.children.length === 0 && e.innerText")
        channels = ((text, *map(int, re.findall(r"\d+", color)[:3])) for text, color in colors)
        return {text for text, red, green, blue in channels if green > max(red, blue) + 30}

    def bottom(self, selector):
        """In pixels from the top of the screen."""
        return self._each(selector, "e.getBoundingClientRect().bottom")[0]

    def past_the_edge(self, width):
        """What can only be seen by scrolling sideways."""
        return self._each("body, body :not(figure *)", "e.outerHTML.slice(0, 80)",
                          f"e.getBoundingClientRect().right > {width} "
                          "|| (e.clientWidth > 0 && e.scrollWidth > e.clientWidth + 1)")

    def table_names(self):
        return [name.removeprefix("public.") for name in self._each(".source-table", "e.innerText")]

    def lag(self, table):
        """In seconds, or -1 if the page has no number for it."""
        lags = self._each("#tables .lag", "e.innerText", "e.parentNode.querySelector("
                          f"'.source-table').innerText === 'public.{table}'")
        found = re.fullmatch(r"([\d.]+) (ms|s|min)", "".join(lags))
        return float(found[1]) * {"ms": 0.001, "s": 1, "min": 60}[found[2]] if found else -1

    def size(self, selector):
        found = re.search(r"([\d,.]+) (B|KiB|MiB|GiB)", self.text(selector))
        powers = {"B": 0, "KiB": 1, "MiB": 2, "GiB": 3}
        return float(found[1].replace(",", "")) * 1024 ** powers[found[2]] if found else -1

    def _find(self, selector, condition="true"):
        return wait_for(lambda: self._each(selector, "e", condition), f"{selector}: {condition}")[0]

    def click(self, label, within="body"):
        self._find(f"{within} button", f"e.innerText === '{label}'").click()

    def confirm(self):
        """Says yes to the page's question, and returns it."""
        question = wait_for(lambda: alert_is_present()(self.browser), "the question")
        text = question.text
        question.accept()
        return text

    def resync(self, table):
        self._find(f"button[aria-label^='Resync: public.{table} ']").click()
        self.confirm()

    def give_token(self, token):
        self._find("#token").send_keys(token)
        self.click("Continue")
