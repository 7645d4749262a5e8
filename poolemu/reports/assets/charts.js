// Draws the charts of the timeline. They are canvases, so 10,000 jobs cost no more elements than one.
const ROW = 15, TALLEST = 240, FONT = "11px system-ui, sans-serif";
// Where many rows share a pixel, what is painted last shows: the rarer kinds.
const KINDS = {
  jobs: { omitted: "left out", idle: "idle", running: "running", suspended: "suspended", wasted: "wasted work", held: "held" },
  slots: {
    omitted: "left out", free: "unclaimed", idle: "matched or claimed", running: "busy", owner: "owner", drained: "drained",
    suspended: "suspended", preempting: "preempting",
  },
};
let colours = {};
const colour = (name) => (colours[name] ??= getComputedStyle(document.body).getPropertyValue(`--${name}`));

function ticks() {
  const least = (view.span[1] - view.span[0]) / Math.max(2, (view.width - view.left) / 100);
  const steps = [0.001, 0.01, 0.1, 0.5, 1, 2, 5, 10, ...(run.end < 7200 ? [20, 50, 100, 200, 500, 1000] : [30, 60, 120, 300, 600, 900, 1800]),
    3600, 7200, 10800, 21600, 43200];
  const step = steps.find((s) => s >= least) ?? Math.ceil(least / 86400) * 86400;
  const times = [];
  for (let n = Math.ceil(view.span[0] / step); n * step <= view.span[1]; n++) times.push(n * step);
  return { step, times };
}

function blank(id, height) {
  const canvas = element(id);
  canvas.style.height = `${height}px`;
  canvas.width = view.width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = FONT;
  pen.textBaseline = "middle";
  return pen;
}

// From one time to another, cut to the view, and never too thin to see.
function bar(pen, start, end, y, height, least = 1) {
  if (end < view.span[0] || start > view.span[1]) return;
  const x = Math.max(xOf(start), view.left);
  pen.fillRect(x, y, Math.max(Math.min(xOf(end), view.width - RIGHT) - x, least), height);
}

function label(pen, text, x, y, align, shade = "muted") {
  pen.fillStyle = colour(shade);
  pen.textAlign = align;
  pen.fillText(text, x, y, align === "right" ? Math.max(x, 1) : undefined);
}

function overlay(pen, height) {
  pen.fillStyle = colour("fault");
  for (const fault of run.faults) {
    pen.globalAlpha = 0.08;
    bar(pen, fault.start, fault.end, 0, height);
    pen.globalAlpha = 0.9;
    bar(pen, fault.start, fault.start, 0, height, 1.5);
  }
  pen.fillStyle = colour("ink");
  pen.globalAlpha = 0.2;
  for (const step of run.steps) bar(pen, step.start, step.start, 0, height);
  if (view.selection) bar(pen, Math.min(...view.selection), Math.max(...view.selection), 0, height);
  pen.globalAlpha = 0.7;
  if (view.cursor !== null) bar(pen, view.cursor, view.cursor, 0, height);
  pen.globalAlpha = 1;
  pen.fillStyle = colour("broken");
  if (run.violation) bar(pen, run.violation.at, run.violation.at, 0, height, 2);
}

function drawAxis() {
  const flags = [...run.faults.map((f) => ({ ...f, shade: "fault" })), ...run.steps.map((s) => ({ ...s, shade: "ink" }))];
  if (run.violation) flags.unshift({ start: run.violation.at, label: `${run.violation.label} broke`, shade: "broken" });
  // Each flag takes the first of three lanes in which it covers no other.
  const lanes = [[], [], []];
  for (const flag of flags) {
    if ((flag.end ?? flag.start) < view.span[0] || flag.start > view.span[1]) continue;
    const x = Math.max(xOf(flag.start), view.left), room = flag.label.length * 6.5 + 8;
    const from = x + room > view.width ? x - room : x;
    lanes.find((lane) => lane.every((other) => other.to < from || other.from > from + room))
      ?.push({ ...flag, x, from, to: from + room });
  }
  const top = lanes.filter((lane) => lane.length).length * 15;
  const pen = blank("axis", top + 20);
  lanes.forEach((lane, n) => {
    for (const flag of lane) {
      const before = flag.from < flag.x;
      label(pen, flag.label, flag.x + (before ? -4 : 6), n * 15 + 7, before ? "right" : "left", flag.shade);
      pen.fillRect(flag.x, n * 15, 1.5, 14);
    }
  });
  const { step, times } = ticks();
  for (const t of times) {
    label(pen, clock(t, step), xOf(t), top + 9, xOf(t) > view.width - 30 ? "right" : "center");
    pen.fillRect(xOf(t), top + 16, 1, 4);
  }
  pen.fillRect(view.left, top + 19, view.width - view.left - RIGHT, 0.5);
}

const rowHeight = (shown) => Math.min(ROW, TALLEST / Math.max(shown.length, 1));

function drawRows(id, noun) {
  const shown = view[id], step = rowHeight(shown), height = Math.max(step * shown.length, ROW);
  const pen = blank(id, height), thickness = step >= 6 ? step - 2 : Math.max(step, 1), total = run.totals[id];
  element(`${id}-count`).textContent =
    `${shown.length < total ? `${number(shown.length)} of ` : ""}${number(total)} ${noun}${total === 1 ? "" : "s"}`;
  if (total && !shown.length) label(pen, `No ${noun} matches the filter.`, view.left + 6, 8, "left");
  for (const kind of Object.keys(KINDS[id])) {
    pen.fillStyle = colour(kind);
    shown.forEach(({ bars }, n) => {
      for (const one of bars) if (one.kind === kind) bar(pen, one.start, one.end, n * step, thickness, kind === "idle" ? 0 : 1);
    });
  }
  const labelEvery = step >= 11 ? 1 : Math.ceil(20 / step);
  shown.forEach((row, n) => {
    const y = n * step;
    pen.fillStyle = colour("ink");
    for (const mark of row.marks) bar(pen, mark.at, mark.at, y, thickness, 1.5);
    if (row === view.chosen) {
      pen.strokeStyle = colour("ink");
      pen.strokeRect(view.left, y + 0.5, view.width - view.left - RIGHT, Math.max(thickness - 1, 1));
    }
    if (row.broke) {
      pen.fillStyle = colour("broken");
      pen.fillRect(view.left - 6, Math.min(y, height - 3), 3, Math.max(thickness, 3));
    }
    if (n % labelEvery === 0 && y + 11 <= height + 0.5) {
      label(pen, row.name, view.left - 10, y + Math.max(thickness / 2, 6), "right", row.broke ? "broken" : "muted");
    }
  });
  overlay(pen, height);
}

// The legend of jobs or of slots has only the kinds that occur.
function writeLegend(id) {
  const seen = new Set(rows[id].flatMap((row) => row.bars.map((one) => one.kind)));
  const entries = Object.entries(KINDS[id]).filter(([kind]) => seen.has(kind));
  if (rows[id].some((row) => row.marks.length)) entries.push(["mark", "set back or removed"]);
  if (rows[id].some((row) => row.broke)) entries.push(["mark blamed", "broke a property"]);
  for (const [className, text] of entries) {
    element(`${id}-legend`).append(Object.assign(document.createElement("i"), { className }), text);
  }
}

// All shares have one scale, which fits what is in use and the quotas. What is wanted may run off the top.
function ceiling({ charts, shares }) {
  const of = (point) => (shares ? Math.max(point[1], point[3] ?? 0) : point.slice(1).reduce((a, b) => a + b));
  return Math.ceil(charts.reduce((most, chart) => chart.points.reduce((m, point) => Math.max(m, of(point)), most), 1));
}

function drawStack(id) {
  const { points, layers, unit, name, shares } = stacks[id], height = shares ? 52 : 70, pen = blank(id, height);
  const most = ceiling(stacks[id]), top = 6;
  const x = (t) => Math.round(Math.min(Math.max(xOf(t), view.left), view.width - RIGHT));
  for (const [layer, [kind]] of [...layers.entries()].reverse().sort((a, b) => (a[1][0] === "quota") - (b[1][0] === "quota"))) {
    const level = (point) => (kind === "quota" ? point[layer + 1] : point.slice(1, layer + 2).reduce((a, b) => a + b));
    let y = height;
    pen.beginPath();
    pen.moveTo(view.left, y);
    for (const point of points) {
      pen.lineTo(x(point[0]), y);
      pen.lineTo(x(point[0]), (y = Math.round(height - Math.min(level(point) / most, 1) * (height - top))));
    }
    pen.lineTo(x(run.end), y);
    if (kind === "quota") {
      Object.assign(pen, { strokeStyle: colour("quota"), lineWidth: 2 }).setLineDash([6, 3]);
      pen.stroke();
    } else {
      pen.lineTo(x(run.end), height);
      pen.fillStyle = colour(kind);
      pen.fill();
    }
  }
  label(pen, `${number(most)} ${unit}${most === 1 ? "" : "s"}`, view.left - 10, top + 3, "right");
  label(pen, "0", view.left - 10, height - 6, "right");
  pen.fillRect(view.left, height - 0.5, view.width - view.left - RIGHT, 0.5);
  label(pen, name, view.left - 10, height / 2 + 2, "right", "ink");
  overlay(pen, height);
}

// The margin fits the longest label, so that none is cut.
const longestLabel = [...rows.jobs, ...rows.slots, ...Object.values(stacks)].reduce((a, { name }) => (name.length > a.length ? name : a), "");

function draw() {
  view.width = element("axis").clientWidth;
  view.left = Math.min(Math.max(150, Math.ceil(blank("axis", 1).measureText(longestLabel).width) + 20), view.width / 3);
  drawAxis();
  drawRows("jobs", "job");
  drawRows("slots", "slot");
  Object.keys(stacks).forEach(drawStack);
  element("whole").disabled = view.span === whole;
}

Object.keys(rows).forEach(writeLegend);
matchMedia("(prefers-color-scheme: dark)").onchange = () => {
  colours = {};
  draw();
};
addEventListener("resize", draw);
draw();
