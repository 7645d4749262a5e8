// Four charts on one time axis. They are drawn on canvases, so 10,000 jobs cost no more elements than one.
// A row is [label, fate, blamed, spans, marks]. Spans are flat: start, end, kind, text. Marks: time, text.
"use strict";
const element = (id) => document.getElementById(id);
const run = JSON.parse(element("run").textContent);
const words = run.words;
const LEFT = 150, RIGHT = 10, ROW = 15, TALLEST = 300;
const whole = [0, Math.max(run.end, 1) * 1.01];
const view = { span: whole, cursor: null, selection: null, jobs: run.jobs, slots: run.slots };
let width = 0, colours = {};

function clock(seconds, step = 1) {
  if (step < 120 || run.end < 7200) return `${+seconds.toFixed(Math.max(0, Math.ceil(-Math.log10(step))))} s`;
  const minutes = Math.round(seconds / 60);
  const parts = [[Math.floor(minutes / 1440), "d"], [Math.floor(minutes / 60) % 24, "h"], [minutes % 60, "m"]];
  return parts.filter(([n]) => n).map(([n, unit]) => n + unit).join(" ") || "0";
}

const xOf = (t) => LEFT + ((t - view.span[0]) / (view.span[1] - view.span[0])) * (width - LEFT - RIGHT);
const timeAt = (x) => view.span[0] + ((x - LEFT) / (width - LEFT - RIGHT)) * (view.span[1] - view.span[0]);
const colour = (name) => (colours[name] ??= getComputedStyle(document.body).getPropertyValue(`--${name}`));

function ticks() {
  const least = (view.span[1] - view.span[0]) / Math.max(2, (width - LEFT) / 90);
  const steps = [0.001, 0.01, 0.1, 0.5, 1, 2, 5, 10, 20, 50, 100, 300, 600, 1800, 3600, 10800, 21600, 43200];
  const step = steps.find((s) => s >= least) ?? Math.ceil(least / 86400) * 86400;
  const times = [];
  for (let n = Math.ceil(view.span[0] / step); n * step <= view.span[1]; n++) times.push(n * step);
  return { step, times };
}

function blank(id, height) {
  const canvas = element(id);
  canvas.style.height = `${height}px`;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  pen.textBaseline = "middle";
  return pen;
}

// From one time to another, cut to the view, and never too thin to see.
function bar(pen, start, end, y, height, least = 1) {
  if (end < view.span[0] || start > view.span[1]) return;
  const x = Math.max(xOf(start), LEFT);
  pen.fillRect(x, y, Math.max(Math.min(xOf(end), width - RIGHT) - x, least), height);
}

function label(pen, text, x, y, align, shade = "muted") {
  pen.fillStyle = colour(shade);
  pen.textAlign = align;
  pen.fillText(text.length > 26 ? `${text.slice(0, 25)}…` : text, x, y);
}

function overlay(pen, height) {
  pen.fillStyle = colour("fault");
  for (const fault of run.faults) {
    pen.globalAlpha = 0.12;
    bar(pen, fault.start, fault.end, 0, height);
    pen.globalAlpha = 0.9;
    bar(pen, fault.start, fault.start, 0, height, 1.5);
  }
  pen.fillStyle = colour("ink");
  pen.globalAlpha = 0.2;
  for (const step of run.steps) bar(pen, step.start, step.start, 0, height);
  if (view.selection) bar(pen, Math.min(...view.selection), Math.max(...view.selection), 0, height);
  pen.globalAlpha = 0.6;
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
    const x = Math.max(xOf(flag.start), LEFT), room = flag.label.length * 6.5 + 8;
    const from = x + room > width ? x - room : x;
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
    label(pen, clock(t, step), xOf(t), top + 9, xOf(t) > width - 25 ? "right" : "center");
    pen.fillRect(xOf(t), top + 16, 1, 4);
  }
  pen.fillRect(LEFT, top + 19, width - LEFT - RIGHT, 0.5);
}

const rowHeight = (rows) => Math.min(ROW, TALLEST / Math.max(rows.length, 1));

function drawRows(id, noun) {
  const rows = view[id], step = rowHeight(rows), height = Math.max(step * rows.length, ROW);
  const pen = blank(id, height), thickness = step >= 6 ? step - 2 : Math.max(step, 1);
  const total = run[id].length;
  element(`${id}-count`).textContent =
    `${rows.length < total ? `${rows.length.toLocaleString("en")} of ` : ""}${total.toLocaleString("en")} ${noun}${total === 1 ? "" : "s"}`;
  // Where many rows share a pixel, what is painted last shows: the rarer kinds.
  for (const kind of ["free", "idle", "owner", "running", "suspended", "held"]) {
    const wanted = words.indexOf(kind);
    pen.fillStyle = colour(kind);
    rows.forEach(([, , , spans], n) => {
      for (let i = 0; i < spans.length; i += 4) {
        if (spans[i + 2] === wanted) bar(pen, spans[i], spans[i + 1], n * step, thickness, kind === "idle" ? 0 : 1);
      }
    });
  }
  const labelEvery = step >= 12 ? 1 : Math.ceil(24 / step);
  rows.forEach(([name, , blamed, , marks], n) => {
    const y = n * step;
    pen.fillStyle = colour("ink");
    for (let i = 0; i < marks.length; i += 2) bar(pen, marks[i], marks[i], y, thickness, 1.5);
    if (blamed) {
      pen.fillStyle = colour("broken");
      pen.fillRect(LEFT - 6, Math.min(y, height - 3), 3, Math.max(thickness, 3));
    }
    if (n % labelEvery === 0 && y + 11 <= height) {
      label(pen, name, LEFT - 10, y + Math.max(thickness / 2, 6), "right", blamed ? "broken" : "muted");
    }
  });
  overlay(pen, height);
}

// A series is a list of [time, ...layers], each of which holds until the next.
function queueSeries() {
  const changes = [];
  for (const [, , , spans] of run.jobs) {
    for (let i = 0; i < spans.length; i += 4) {
      const layer = { idle: 2, held: 3 }[words[spans[i + 2]]] ?? 1;
      changes.push([spans[i], layer, 1]);
      if (spans[i + 1] < run.end - 0.001) changes.push([spans[i + 1], layer, -1]);
    }
  }
  const series = [[0, 0, 0, 0]];
  for (const [t, layer, change] of changes.sort((a, b) => a[0] - b[0])) {
    if (t > series.at(-1)[0]) series.push([t, ...series.at(-1).slice(1)]);
    series.at(-1)[layer] += change;
  }
  return series;
}

const stacks = {
  queue: { series: queueSeries(), layers: ["running", "idle", "held"], unit: "jobs" },
  cores: { series: run.cores.map(([t, used, up]) => [t, used, Math.max(up - used, 0)]), layers: ["running", "free"], unit: "cores" },
};

function drawStack(id) {
  const { series, layers, unit } = stacks[id], height = 70, pen = blank(id, height);
  const sum = (point, upTo) => point.slice(1, upTo + 2).reduce((a, b) => a + b, 0);
  const most = series.reduce((m, point) => Math.max(m, sum(point, layers.length)), 1);
  const x = (t) => Math.round(Math.min(Math.max(xOf(t), LEFT), width - RIGHT));
  for (let layer = layers.length - 1; layer >= 0; layer--) {
    pen.beginPath();
    pen.moveTo(LEFT, height);
    let y = height;
    for (const point of series) {
      pen.lineTo(x(point[0]), y);
      pen.lineTo(x(point[0]), (y = Math.round(height - (sum(point, layer) / most) * (height - 4))));
    }
    pen.lineTo(x(run.end), y);
    pen.lineTo(x(run.end), height);
    pen.fillStyle = colour(layers[layer]);
    pen.fill();
  }
  label(pen, `${most.toLocaleString("en")} ${most === 1 ? unit.slice(0, -1) : unit}`, LEFT - 10, 7, "right");
  label(pen, "0", LEFT - 10, height - 6, "right");
  pen.fillRect(LEFT, height - 0.5, width - LEFT - RIGHT, 0.5);
  overlay(pen, height);
}

function draw() {
  width = element("axis").clientWidth;
  drawAxis();
  drawRows("jobs", "job");
  drawRows("slots", "slot");
  drawStack("queue");
  drawStack("cores");
  element("whole").disabled = view.span === whole;
}

function tipAt(id, t, y) {
  const near = (other) => Math.abs(xOf(other) - xOf(t)) < 4;
  const lines = [clock(t, (view.span[1] - view.span[0]) / 200)];
  if (id in stacks) {
    const point = stacks[id].series.findLast(([at]) => at <= t);
    if (point) lines.push(stacks[id].layers.map((layer, n) => `${point[n + 1]} ${layer}`).join(", "));
  } else if (view[id]?.length) {
    const [name, fate, , spans, marks] = view[id][Math.floor(y / rowHeight(view[id]))] ?? view[id].at(-1);
    lines.push(words[fate] ? `Job ${name}, in the end ${words[fate]}` : name);
    for (let i = 0; i < spans.length; i += 4) if (spans[i] <= t && t < spans[i + 1]) lines.push(words[spans[i + 3]]);
    for (let i = 0; i < marks.length; i += 2) if (near(marks[i])) lines.push(words[marks[i + 1]]);
  }
  for (const fault of run.faults) {
    if (near(fault.start) || (fault.start <= t && t <= fault.end)) lines.push(`${fault.label}: ${fault.what}`);
  }
  for (const step of run.steps) if (near(step.start)) lines.push(step.what);
  return [...new Set(lines)].slice(0, 8).join("\n");
}

for (const canvas of document.querySelectorAll("canvas")) {
  const tip = element("tip");
  const time = (event) => Math.min(Math.max(timeAt(event.offsetX), view.span[0]), view.span[1]);
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    view.selection = [time(event), time(event)];
  };
  canvas.onpointermove = (event) => {
    tip.textContent = tipAt(canvas.id, time(event), event.offsetY);
    tip.hidden = false;
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
    tip.style.top = `${event.clientY + 16}px`;
    if (view.selection) {
      view.selection[1] = time(event);
      draw();
    }
  };
  canvas.onpointerleave = canvas.onpointercancel = () => {
    tip.hidden = true;
    view.selection = null;
  };
  canvas.onpointerup = () => {
    if (!view.selection) return;
    const [start, end] = view.selection.sort((a, b) => a - b);
    view.selection = null;
    if (xOf(end) - xOf(start) > 4) view.span = [start, Math.max(end, start + 0.01)];
    else showMessagesAt((view.cursor = end));
    draw();
  };
}
element("whole").onclick = () => {
  view.span = whole;
  draw();
};
element("filter").oninput = (event) => {
  const wanted = event.target.value.trim().toLowerCase();
  for (const id of ["jobs", "slots"]) {
    const found = run[id].filter(([name, fate]) => `${name} ${words[fate]}`.toLowerCase().includes(wanted));
    view[id] = found.length ? found : run[id];
  }
  draw();
};
matchMedia("(prefers-color-scheme: dark)").onchange = () => {
  colours = {};
  draw();
};
addEventListener("resize", draw);
draw();
