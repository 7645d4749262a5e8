// The timeline's controls: the readout, the pointer, the keyboard and the filter.
const tip = element("tip");

function readout(id, t, row) {
  const near = (other) => Math.abs(xOf(other) - xOf(t)) < 4;
  const step = Math.min(1, (view.span[1] - view.span[0]) / 200), lines = [clock(t, step)];
  if (id in stacks) {
    const { points, layers, name } = stacks[id], point = points.findLast(([at]) => at <= t);
    const parts = layers.map(([, text], n) => point[n + 1] && `${number(point[n + 1])} ${text}`).filter(Boolean);
    lines.push(`${name && `${name}: `}${parts.join(", ") || "none"}`);
  } else if (row) {
    lines.push(`${id === "jobs" ? "Job " : ""}${row.name} ${row.about}`.trim());
    if (row.broke) lines.push(`It broke ${row.broke}`);
    // A bar that is too thin to point at is read from beside it.
    for (const { start, end, text, kind } of row.bars) {
      const thin = kind !== "idle" && end - start > 0.5 && near(start) && near(end), last = end >= run.end - 0.001;
      if (thin || (start <= t && (t < end || last))) {
        const [first, ...rest] = text.split("\n");
        const until = last ? "the end of the run" : clock(end, step);
        lines.push(`${first}\nFrom ${clock(start, step)} to ${until}, for ${clock(end - start, step)}`, ...rest);
      }
    }
    for (const mark of row.marks) if (near(mark.at)) lines.push(mark.text);
  }
  for (const fault of run.faults) {
    if (near(fault.start) || (fault.start <= t && t <= fault.end)) lines.push(`${fault.label}: ${fault.what}`);
  }
  for (const one of run.steps) if (near(one.start)) lines.push(one.what);
  const all = [...new Set(lines)];
  return [...all.slice(0, 9), ...(all.length > 9 ? ["Zoom in for more."] : [])].join("\n");
}

// The readout stands beside a point of the window, on whichever side has room.
function showTip(text, x, y) {
  Object.assign(tip, { textContent: text, hidden: false }).style.left = "0";
  const place = (at, size, room) => Math.max(4, Math.min(at + 16 + size < room ? at + 16 : at - 12 - size, room - size - 4));
  tip.style.top = `${place(y, tip.offsetHeight, innerHeight)}px`;
  tip.style.left = `${place(x, tip.offsetWidth, document.documentElement.clientWidth)}px`;
}

function goToMessages(canvas) {
  tip.hidden = true;
  showMessagesAt(view.cursor);
  Object.assign(element("back"), { hidden: false, onclick: () => canvas.focus() });
  element("messages").focus({ preventScroll: true });
  element("messages").scrollIntoView({ block: "nearest" });
}

function usePointer(canvas) {
  const time = (event) => Math.min(Math.max(timeAt(event.offsetX), view.span[0]), view.span[1], run.end);
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    view.selection = [time(event), time(event)];
  };
  canvas.onpointermove = (event) => {
    const shown = view[canvas.id] ?? [], row = shown[Math.floor(event.offsetY / rowHeight(shown))] ?? shown.at(-1);
    showTip(readout(canvas.id, time(event), row), event.clientX, event.clientY);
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
    const [start, end] = view.selection.sort((a, b) => a - b), dragged = xOf(end) - xOf(start) > 4;
    view.selection = null;
    if (dragged) view.span = [start, Math.max(end, start + 0.01)];
    else view.cursor = end;
    draw();
    if (!dragged) goToMessages(canvas);
  };
}

// Shows a span of that length, with the cursor in its middle if the run allows.
function centre(length) {
  const start = Math.max(0, Math.min(view.cursor - length / 2, whole[1] - length));
  view.span = length >= whole[1] ? whole : [start, start + length];
}

// Left and right go to the row's next change, or in a stacked chart a fiftieth of the view.
function useKeys(canvas) {
  let index = 0;
  canvas.onkeydown = (event) => {
    const shown = view[canvas.id] ?? [], length = view.span[1] - view.span[0], t = view.cursor ?? view.span[0];
    const changes = () => [0, ...shown[index].bars.flatMap((one) => [one.start, one.end]), run.end].sort((a, b) => a - b);
    index = Math.max(0, Math.min(index, shown.length - 1));
    const keys = {
      ArrowUp: () => index--,
      ArrowDown: () => (index += view.chosen ? 1 : 0),
      PageUp: () => (index -= Math.ceil(shown.length / 20)),
      PageDown: () => (index += Math.ceil(shown.length / 20)),
      ArrowLeft: () => (view.cursor = shown.length ? changes().findLast((at) => at < t) ?? 0 : Math.max(t - length / 50, 0)),
      ArrowRight: () => (view.cursor = shown.length ? changes().find((at) => at > t) ?? run.end : Math.min(t + length / 50, run.end)),
      Home: () => (view.cursor = 0),
      End: () => (view.cursor = run.end),
      "+": () => centre(Math.max(length / 2, 0.01)),
      "-": () => centre(length * 2),
      Enter: () => goToMessages(canvas),
    };
    const act = keys[event.key === "=" ? "+" : event.key];
    if (!act || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    view.cursor = t;
    act();
    if (event.key === "Enter") return;
    if (view.cursor < view.span[0] || view.cursor > view.span[1]) centre(length);
    index = Math.max(0, Math.min(index, shown.length - 1));
    view.chosen = shown[index];
    draw();
    const box = canvas.getBoundingClientRect();
    showTip(readout(canvas.id, view.cursor, view.chosen), box.x + xOf(view.cursor), box.y + index * rowHeight(shown) + 6);
  };
  canvas.onblur = () => {
    tip.hidden = true;
    view.chosen = null;
    draw();
  };
}

for (const canvas of document.querySelectorAll("canvas")) usePointer(canvas);
for (const canvas of document.querySelectorAll("canvas[tabindex]")) useKeys(canvas);
element("messages").onkeydown = (event) => event.key === "Escape" && element("back").click();
element("whole").onclick = () => {
  view.span = whole;
  draw();
};
// The filter reads all that a row's readout could say, so `held` finds a job that was held at any time.
element("filter").oninput = (event) => {
  const wanted = event.target.value.trim().toLowerCase();
  const texts = (row) => [row.name, row.about, row.broke && `broke ${row.broke}`, ...[...row.bars, ...row.marks].map((one) => one.text)];
  for (const id in rows) view[id] = rows[id].filter((row) => texts(row).some((text) => text.toLowerCase().includes(wanted)));
  draw();
};
