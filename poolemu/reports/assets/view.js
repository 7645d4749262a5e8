// The run's data, the part of it that is in view, and the one way in which the page writes a time.
const element = (id) => document.getElementById(id);
const run = JSON.parse(element("run").textContent);
const words = run.words;
const number = (n) => n.toLocaleString("en");

// A row's bars are flat: start, end, kind, text. So are its marks: time, text.
function rowOf([name, about, broke, flat, flatMarks]) {
  const bars = [], marks = [];
  for (let i = 0; i < flat.length; i += 4) {
    bars.push({ start: flat[i], end: flat[i + 1], kind: words[flat[i + 2]], text: words[flat[i + 3]] });
  }
  for (let i = 0; i < flatMarks.length; i += 2) marks.push({ at: flatMarks[i], text: words[flatMarks[i + 1]] });
  return { name, about: words[about], broke: words[broke], bars, marks };
}

const rows = { jobs: run.jobs.map(rowOf), slots: run.slots.map(rowOf) };
// A stacked chart's points are [time, ...layers], each of which holds until the next.
const stacks = Object.fromEntries(run.levels.flatMap((heading) => heading.charts.map((chart) => [chart.id, { ...heading, ...chart }])));
const whole = [0, Math.max(run.end, 1) * 1.01];
const view = { span: whole, cursor: null, selection: null, chosen: null, ...rows, left: 150, width: 0 };
const RIGHT = 10;

const xOf = (t) => view.left + ((t - view.span[0]) / (view.span[1] - view.span[0])) * (view.width - view.left - RIGHT);
const timeAt = (x) => view.span[0] + ((x - view.left) / (view.width - view.left - RIGHT)) * (view.span[1] - view.span[0]);

// A run of under two hours is told in seconds, and any other in days, hours, minutes and seconds.
function clock(seconds, step = 1) {
  const digits = Math.min(3, Math.max(0, Math.ceil(-Math.log10(step)))), t = +seconds.toFixed(digits);
  if (run.end < 7200) return `${t.toFixed(digits)} s`;
  const two = (text, width = 2) => String(text).padStart(width, "0");
  const days = t >= 86400 ? `${Math.floor(t / 86400)}d ` : "";
  const rest = step < 60 ? ` ${two((t % 60).toFixed(digits), digits ? digits + 3 : 2)}s` : "";
  return `${days}${Math.floor(t / 3600) % 24}h ${two(Math.floor(t / 60) % 60)}m${rest}`;
}
