"""A browser tab on the explorer, which fails its test on a console error or a request to another origin."""

from urllib.parse import parse_qs, urlencode, urlsplit

from axe_playwright_python.sync_playwright import Axe

from tests.builders import parsed, run

MARKUP = """<img src=x onerror=alert(1)> & "it's" \\ odd"""
MARKUP_SAMPLE = "<b>bold</b>&'s"
READS_SAMPLE = "nanopore"

_ROWS = "rows => rows.map(row => Object.fromEntries([...row.cells].map(c => [c.dataset.column, c.dataset.value])))"


class Explorer:
    def __init__(self, context, url, store):
        self.page, self.url, self.store = context.new_page(), url.rstrip("/"), store
        self.problems = []
        self.refusals = set()  # the HTTP statuses that a test expects, which the browser logs as errors
        self.page.set_default_timeout(60_000)
        self.page.on("console", self._logged)
        self.page.on("pageerror", lambda error: self.problems.append(str(error)))
        self.page.on("dialog", lambda dialog: (self.problems.append("a script ran"), dialog.dismiss()))
        self.page.on("request", lambda r: r.url.startswith(f"{self.url}/") or self.problems.append(r.url))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.page.close()
        assert not self.problems, self.problems

    def _logged(self, message):
        # Vega only warns of a chart with no extent.
        is_problem = message.type == "error" or (message.type == "warning" and message.text.startswith("WARN"))
        if is_problem and not any(f"status of {status}" in message.text for status in self.refusals):
            self.problems.append(f"{message.text} at {message.location['url']}")

    def open(self, path, parameters=None, **more):
        response = self.page.goto(f"{self.url}{path}?{urlencode((parameters or {}) | more, doseq=True)}".rstrip("?"))
        self.settle()
        return response

    def follow(self, act):
        """Does something that leads to another page."""
        with self.page.expect_navigation():
            act()
        self.settle()

    def settle(self):
        self.page.locator('.panel[data-state="loading"]').first.wait_for(state="detached")

    def state(self, panel):
        return self.page.locator(f"#{panel}").get_attribute("data-state")

    def parameters(self):
        return parse_qs(urlsplit(self.page.url).query)

    def rows(self, panel):
        """The rows on show, with each cell's exact value as text."""
        return self.page.locator(f"#{panel} tbody tr").evaluate_all(_ROWS)

    def cli(self, *words):
        return parsed(run(*words, "--store", self.store, "--format", "tsv").stdout)

    def check_rows(self, panel, expected):
        """The panel's table is the start of the command line's, in the columns that it shows."""
        shown = self.rows(panel)
        assert shown
        assert len(expected) >= len(shown)
        for row, printed in zip(shown, expected, strict=False):
            assert all(_same(value, printed[name]) for name, value in row.items() if name in printed), (row, printed)
            assert row.keys() & printed.keys()

    def check_accessible(self):
        violations = Axe().run(self.page, context={"exclude": [[".chart svg"]]}).response["violations"]
        serious = [rule for rule in violations if rule["impact"] in ("serious", "critical")]
        assert not serious, [(rule["id"], [node["html"] for node in rule["nodes"][:3]]) for rule in serious]

    def check_fits(self, width=390):
        """On a narrow screen nothing sticks out sideways."""
        self.page.set_viewport_size({"width": width, "height": 800})
        assert self.page.evaluate("document.documentElement.scrollWidth") <= width


def _same(shown, printed):
    try:
        return abs(float(shown) - float(printed)) <= 1e-5 * abs(float(printed))
    except ValueError:
        return shown in (printed, printed.lower())
