"use strict";
// Taking the table away, and reading a curve's values.

const byId = (id) => document.getElementById(id);

// navigator.clipboard is missing on a page that a cluster serves over plain HTTP, and this is not.
function copy(text, status) {
  document.oncopy = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  status.textContent = document.execCommand("copy") ? "Copied." : "The browser did not allow copying.";
  document.oncopy = null;
}

byId("exports").onclick = ({ target: { dataset, textContent } }) => {
  const tables = JSON.parse(byId("tables").textContent);
  if (dataset.copy) copy(tables[dataset.copy], byId("exported"));
  if (dataset.download) {
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([tables[dataset.download]]));
    link.download = textContent;
    link.click();
  }
};

const spans = JSON.parse(byId("spans").textContent);
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;

// What a run's training had used by this step of this stage, or undefined if the run did not record it.
function used(name, stage, step, axis) {
  const span = spans[name]?.find((one) => one.stage === stage && step <= one.steps[1]);
  if (!span) return undefined;
  const [[first, last], [from, to]] = [span.steps, span[axis]];
  return from + ((to - from) * (step - first)) / (last - first);
}

// Make a chart readable, and return a function that draws it against an axis.
function readable(chart) {
  const plot = chart.querySelector("svg");
  const lines = [...chart.querySelectorAll("[data-readings]")].map((node, index) => ({
    name: node.title,
    label: node.querySelector("strong"),
    curve: plot.querySelectorAll("polyline")[index],
    readings: JSON.parse(node.dataset.readings),
  }));
  const { unit } = plot.dataset;
  let axis, first, last, places, shown;
  const nearest = (among, x) => among.reduce((a, b) => (Math.abs(b - x) < Math.abs(a - x) ? b : a));
  const share = (x) => (100 * (x - first)) / (last - first);

  // A stage that used none of what is wanted, or did not record it, stays with its steps.
  function draw(wanted) {
    const along = lines.map(({ name, readings }) => readings.map(([step]) => wanted && used(name, plot.dataset.stage, step, wanted)));
    axis = wanted && !along.flat().includes(undefined) && along.some((xs) => xs[0] < xs.at(-1)) ? wanted : "";
    lines.forEach((line, index) => (line.xs = axis ? along[index] : line.readings.map(([step]) => step)));
    places = [...new Set(lines.flatMap((line) => line.xs))].sort((a, b) => a - b);
    [first, last] = axis ? [places[0], places.at(-1)] : JSON.parse(plot.dataset.steps);
    for (const { curve, xs } of lines) {
      [xs[0], ...xs].forEach((x, index) => (curve.points[index].x = share(x)));
    }
    plot.querySelector(".from").textContent = axis ? compact(first) : first;
    plot.querySelector(".to").textContent = axis || unit ? `${compact(last)} ${axis || unit}` : `step ${last}`;
    read(null);
  }

  // With no place, each line shows its last value.
  function read(x) {
    shown = x;
    plot.classList.toggle("reading", x !== null);
    chart.querySelector(".step").textContent = x === null ? "At the end" : axis || unit ? `${compact(x)} ${axis || unit}` : `Step ${x}`;
    for (const end of ["x1", "x2"]) plot.querySelector(".cursor").setAttribute(end, `${share(x)}%`);
    for (const { label, readings, xs } of lines) {
      // Runs share their steps, but seldom their tokens.
      const own = axis && xs[0] <= x && x <= xs.at(-1) ? nearest(xs, x) : x;
      label.textContent = (x === null ? readings.at(-1) : readings[xs.lastIndexOf(own)])?.[1] ?? "–";
    }
  }

  plot.tabIndex = 0;
  chart.querySelector(".values").ariaLive = "polite";
  plot.onpointermove = plot.onpointerdown = (event) => {
    const { left, width } = plot.getBoundingClientRect();
    read(nearest(places, first + ((event.clientX - left) / width) * (last - first)));
  };
  plot.onblur = plot.onmouseleave = () => read(null);
  plot.onkeydown = (event) => {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!move || event.altKey || event.metaKey) return;
    event.preventDefault();
    read(places[places.indexOf(shown ?? places.at(-1)) + move] ?? shown ?? places.at(-1));
  };
  draw("");
  return draw;
}

const charts = [...document.querySelectorAll(".chart")].map(readable);
byId("axis")?.addEventListener("input", ({ target }) => charts.forEach((draw) => draw(target.value)));
