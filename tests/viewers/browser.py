"""Headless Firefox, which notes every error and request of its pages."""

import os
from pathlib import Path

from selenium import webdriver


class Browser:
    def __init__(self):
        viewers = Path(os.environ["VIEWERS"])
        options = webdriver.FirefoxOptions()
        options.binary_location = str(viewers / "bin" / "FirefoxApp" / "firefox")
        options.add_argument("--headless")
        options.enable_bidi = True
        options.set_preference("browser.offline", True)
        options.set_preference("network.dns.disabled", True)  # Firefox would call home by itself.
        variables = {**os.environ, "LD_LIBRARY_PATH": str(viewers / "lib")}
        self.driver = webdriver.Firefox(
            options, webdriver.FirefoxService(str(viewers / "bin" / "geckodriver"), env=variables)
        )
        self.complaints = []
        self.driver.script.add_javascript_error_handler(lambda entry: self.complaints.append(entry.text))
        self.driver.script.add_console_message_handler(lambda entry: self.complaints.append(entry.text))
        # The page's own policy stops a request before it leaves, and says so here.
        self.driver.script.pin(
            """() => {
                window.stopped = [];
                addEventListener('securitypolicyviolation', event => stopped.push(event.blockedURI), true);
            }"""
        )

    def open(self, file, width):
        self.complaints.clear()
        viewport = {"width": width, "height": 900}
        self.driver.browsing_context.set_viewport(context=self.driver.current_window_handle, viewport=viewport)
        self.driver.get(file.as_uri())
        self.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        self.driver.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0], 300))")

    def evaluate(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def requests(self):
        """Firefox says nothing of those for a file beside the page, so the elements are searched too."""
        addresses = self.evaluate(
            "[...document.querySelectorAll('[src], [href]')]"
            ".map(each => each.getAttribute('src') ?? each.getAttribute('href'))"
        )
        made = self.evaluate("[...stopped, ...performance.getEntriesByType('resource').map(each => each.name)]")
        return made + [address for address in addresses if not address.startswith(("data:", "#"))]
