"""Reads a chart off the screen as a person would: a value's place comes from the axes' labels, and never from Vega."""

import re
from datetime import date
from itertools import pairwise
from typing import NamedTuple

import numpy as np

TOLERANCE = 2  # pixels. Vega rounds each tick to a whole one, and some marks have an outline.

_READ = """svg => {
  const all = (within, selector) => [...within.querySelectorAll(selector)];
  const onPage = (part, x, y) => {
    const point = new DOMPoint(x, y).matrixTransform(part.getScreenCTM());
    return [point.x + scrollX, point.y + scrollY];
  };
  // Not getBoundingClientRect, to which Firefox adds room for an outline.
  const box = (part) => {
    const whole = { x: 0, y: 0, width: svg.getAttribute("width"), height: svg.getAttribute("height") };
    const { x, y, width, height } = part === svg ? whole : part.getBBox();
    const points = [0, +width].flatMap((right) => [0, +height].map((down) => onPage(part, x + right, y + down)));
    return [Math.min, Math.max].flatMap((end) => [0, 1].map((at) => end(...points.map((point) => point[at]))));
  };
  const text = (part) => ({ text: part.textContent, box: box(part), shown: part.getAttribute("opacity") !== "0" });
  const stepEnds = /([-\\d.e]+),([-\\d.e]+)(?=[A-Z]|$)/g;
  const corners = (path) => [...path.getAttribute("d").matchAll(stepEnds)].map(([, x, y]) => onPage(path, +x, +y));
  return {
    box: box(svg),
    scale: svg.getScreenCTM().a,
    axes: all(svg, ".role-axis").filter((axis) => axis.querySelector(".role-axis-label")).map((axis) => ({
      across: axis.getAttribute("aria-label").startsWith("X"),
      title: [...(axis.querySelector(".role-axis-title text")?.childNodes ?? [])].map((t) => t.textContent).join(" "),
      labels: all(axis, ".role-axis-label text").map(text),
      ticks: all(axis, ".role-axis-tick line").map(box),
      line: all(axis, ".role-axis-domain line").map(box)[0],
    })),
    marks: all(svg, ".role-mark > *").map((mark) => ({
      kind: mark.parentNode.classList[0].slice("mark-".length),
      about: mark.getAttribute("aria-label") ?? "",
      text: mark.textContent,
      box: box(mark),
      fill: getComputedStyle(mark).fill,
      stroke: getComputedStyle(mark).stroke,
      corners: mark.parentNode.matches(".mark-line, .mark-area") && mark.hasAttribute("d") ? corners(mark) : [],
    })),
    headings: all(svg, ".role-title-text text").map(text),
    key: all(svg, ".role-legend-symbol path").map((symbol) => [
      symbol.parentNode.parentNode.querySelector(".role-legend-label").textContent,
      getComputedStyle(symbol).fill,
    ]),
    ramp: all(svg, "linearGradient stop").map((stop) => [stop.offset.baseVal, getComputedStyle(stop).stopColor]),
  };
}"""


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def span(self, across):
        return (self.left, self.right) if across else (self.top, self.bottom)

    def middle(self, across):
        return sum(self.span(across)) / 2

    def holds(self, x, y):
        return self.left <= x <= self.right and self.top <= y <= self.bottom


class Mark:
    """`about` is what its tooltip says, which tells the marks apart. Its place is measured."""

    def __init__(self, kind, about, text, box, fill, stroke, corners):
        self.kind, self.text, self.fill, self.stroke, self.corners = kind, text, fill, stroke, corners
        self.about = dict(part.split(": ", 1) for part in about.split("; ") if ": " in part)
        self.box = Box(*box)
        self.x, self.y = self.box.middle(True), self.box.middle(False)


class Axis:
    def __init__(self, across, title, labels, ticks, line=None):
        self.across, self.title, self.is_continuous = across, title, bool(line)
        shown = [at for at, label in enumerate(labels) if label["shown"]]
        self.labels = [labels[at]["text"] for at in shown]
        self.boxes = [Box(*labels[at]["box"]) for at in shown]
        self.places = [(Box(*ticks[at]) if ticks else Box(*labels[at]["box"])).middle(across) for at in shown]
        edges = np.array([*self.boxes, *[line] * bool(line)]).reshape(-1, 4)
        self.box = Box(*edges[:, :2].min(axis=0, initial=np.inf), *edges[:, 2:].max(axis=0, initial=-np.inf))

    def place(self, value, read=None):
        """The pixel of a value, on the straight line through the labels."""
        read = read or _value_of
        values = [read(label) for label in self.labels]
        assert len(set(values)) == len(values) >= 2, self.labels
        origin = values[0]
        line = np.polyfit(np.subtract(values, origin), self.places, 1)
        assert np.allclose(np.polyval(line, np.subtract(values, origin)), self.places, 0, TOLERANCE), self.labels
        return float(np.polyval(line, (value.toordinal() if isinstance(value, date) else value) - origin))

    def place_of_label(self, text):
        """A long label is cut short."""
        (place,) = [
            place
            for label, place in zip(self.labels, self.places, strict=True)
            if label == text or (label.endswith("…") and text.startswith(label[:-1]))
        ]
        return place


def _value_of(label):
    """Dates are days, and a bare year or month its first. Other numbers of four digits have a comma."""
    if re.fullmatch(r"\d{4}(-\d\d){0,2}", label):
        return date.fromisoformat(f"{label}-01-01"[:10]).toordinal()
    return float(label.rstrip("%").replace(",", "")) / (100 if label.endswith("%") else 1)


class Chart:
    def __init__(self, page, panel):
        self.page = page
        drawn = page.locator(f"#{panel} .chart svg").evaluate(_READ)
        self.box, self.scale, self.key = Box(*drawn["box"]), drawn["scale"], dict(drawn["key"])
        self.axes = [Axis(**axis) for axis in drawn["axes"]]
        self._marks = [Mark(**mark) for mark in drawn["marks"]]
        self._headings = [(Box(*heading["box"]), heading["text"]) for heading in drawn["headings"]]
        self._ramp = drawn["ramp"]
        self._check_axes()

    def _check_axes(self):
        """Every chart that is read must have labels that can be."""
        assert {axis.across for axis in self.axes} == {True, False}
        assert self.scale > 0.95, "the chart is shrunk to fit"
        assert self.box.right <= self.page.viewport_size["width"]
        for axis in self.axes:
            assert axis.title or not axis.across, axis.labels
            assert axis.labels, axis.title
            assert not re.search(r"NaN|undefined|Invalid|Infinity", " ".join(axis.labels))
            assert len(set(axis.labels)) == len(axis.labels), axis.labels
            for box, place in zip(axis.boxes, axis.places, strict=True):
                low, high = box.span(axis.across)
                assert low - TOLERANCE <= place <= high + TOLERANCE, "a label is not at its tick"
                assert self.box.left - TOLERANCE <= box.left and box.right <= self.box.right + TOLERANCE
            if axis.is_continuous and axis.across:
                assert len(axis.labels) >= 2, axis.labels
                assert all(a.right + 3 < b.left for a, b in pairwise(axis.boxes)), f"labels run together: {axis.labels}"

    def marks(self, kind, **about):
        return [mark for mark in self._marks if mark.kind == kind and about.items() <= mark.about.items()]

    def axes_of(self, mark):
        """The axes across and down that a reader would use: of a chart with panels, those of the mark's panel."""

        def distance(axis):
            beside, away = (mark.x, mark.y) if axis.across else (mark.y, mark.x)
            wrong_side = away > axis.box.bottom if axis.across else away < axis.box.left
            low, high = axis.box.span(axis.across)
            return max(low - beside, beside - high, 20), wrong_side, abs(axis.box.middle(not axis.across) - away)

        return [min((axis for axis in self.axes if axis.across == across), key=distance) for across in (True, False)]

    def heading_of(self, mark):
        """The nearest above its panel."""
        across, _ = self.axes_of(mark)
        over = [(box.top, text) for box, text in self._headings if across.box.left - 60 < box.left < across.box.right]
        return max(heading for heading in over if heading[0] < mark.y)[1]

    def colour_of(self, share):
        """On the legend's ramp from 0 to 100%."""
        offsets, colours = zip(*self._ramp, strict=True)
        return [np.interp(share, offsets, channel) for channel in zip(*map(channels, colours), strict=True)]

    def click(self, x, y, *, touch=False):
        """At a place on the page, whatever is there."""
        left, top = self.page.evaluate("y => (scrollTo(0, y - innerHeight / 2), [scrollX, scrollY])", y)
        (self.page.touchscreen.tap if touch else self.page.mouse.click)(x - left, y - top)


def channels(colour):
    return [float(number) for number in re.findall(r"[\d.]+", colour)[:3]]
