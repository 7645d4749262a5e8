// The messages around one moment, as a sequence diagram.
// A row is five numbers: time, sender, receiver, text, trouble. One with no sender is a notice, styled by its trouble.
const SHOWN = 26, AFTER = 6, STEP = 21, MARGIN = 120;
const ROUTINE = /^(UPDATE_|ALIVE|QUERY_STARTD_PVT_ADS)/;
const kept = run.messages.span, everyRow = [];
const isKept = (t) => kept[0] <= t && t <= kept[1] + 0.001;
for (let i = 0; i < run.messages.rows.length; i += 5) {
  const [source, destination, text, trouble] = run.messages.rows.slice(i + 1, i + 5).map((n) => words[n]);
  const row = { at: run.messages.rows[i], source, destination, text, trouble }, last = everyRow.at(-1);
  // Several shadows or starters of one host often say the same in the same millisecond.
  if (last && Object.keys(row).every((key) => row[key] === last[key])) last.copies++;
  else everyRow.push({ ...row, copies: 1 });
}
if (run.violation && isKept(run.violation.at)) {
  const row = { at: run.violation.at, text: `${run.violation.label} broke`, trouble: "violation" };
  everyRow.splice(everyRow.findLastIndex(({ at }) => at <= row.at) + 1, 0, row);
}
let sequence = [], firstShown = 0, moment = run.focus;

function add(tag, attributes, text = "", parent = element("sequence")) {
  const node = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return parent.appendChild(node);
}

// A caption is centred, moved if it would leave the diagram, and shortened if it is long. Its title is whole.
function caption(text, x, y, style, right) {
  const node = add("text", { y, class: style }, text.length > 130 ? `${text.slice(0, 129)}…` : text);
  const half = node.getComputedTextLength() / 2 + 4;
  node.setAttribute("x", Math.max(MARGIN + half, Math.min(x, right - half)));
  if (text.length > 130) add("title", {}, text, node);
}

function showMessagesAt(t) {
  moment = t;
  const all = element("routine").checked, note = element("messages-omitted");
  sequence = isKept(t) ? everyRow.filter((row) => all || row.trouble || !ROUTINE.test(row.text)) : [];
  const { omitted, until } = run.messages;
  note.hidden = !omitted && until === null;
  note.classList.toggle("warning", !isKept(t));
  note.textContent = `${isKept(t) ? "" : `The page has no messages of ${clock(t)}. `}It keeps those from ${clock(kept[0])} `
    + `to ${clock(kept[1])}${omitted ? `, and leaves out ${number(omitted)}, which journal.jsonl has` : ""}.`
    + (until === null ? "" : ` The run is so large that the journal has no delivered messages after ${clock(until)}.`);
  const next = sequence.findIndex((row) => row.at > t + 0.0005);
  showFrom((next < 0 ? sequence.length : next) + AFTER - SHOWN);
}

function showFrom(first) {
  firstShown = Math.max(0, Math.min(first, sequence.length - SHOWN));
  const shown = sequence.slice(firstShown, firstShown + SHOWN), svg = element("sequence");
  const order = ["tool", "collector", "negotiator", "master", "schedd", "shadow", "startd", "starter"];
  const rank = (party) => order.indexOf(party.split(" ")[0]);
  const parties = [...new Set(shown.flatMap((row) => (row.source ? [row.source, row.destination] : [])))];
  parties.sort((a, b) => rank(a) - rank(b) || a.localeCompare(b, "en", { numeric: true }));
  const least = Math.max(90, ...parties.map((party) => party.split(" ")[1].length * 6.5));
  const gap = Math.max((svg.parentNode.clientWidth - MARGIN) / Math.max(parties.length, 1), least);
  const x = (party) => MARGIN + (parties.indexOf(party) + 0.5) * gap;
  const right = MARGIN + gap * Math.max(parties.length, 1), bottom = 46 + shown.length * STEP;
  svg.replaceChildren();
  svg.setAttribute("width", Math.floor(right));
  svg.setAttribute("height", bottom);
  for (const party of parties) {
    const [daemon, ...host] = party.split(" ");
    add("path", { d: `M${x(party)} 34V${bottom}`, class: "lifeline" });
    add("text", { x: x(party), y: 13, class: "daemon" }, daemon);
    add("text", { x: x(party), y: 27, class: "quiet" }, host.join(" "));
  }
  shown.forEach((row, n) => {
    const y = 56 + n * STEP;
    add("text", { x: 0, y: y + 3, class: "quiet start" }, clock(row.at, 0.001));
    if (!row.source) {
      add("path", { d: `M${MARGIN} ${y}H${right}`, class: row.trouble });
      caption(row.text, (MARGIN + right) / 2, y - 5, row.trouble, right);
      return;
    }
    const from = x(row.source), to = x(row.destination), back = to > from ? -6 : 6;
    const text = row.text + (row.copies > 1 ? ` × ${row.copies}` : "") + (row.trouble && ` (${row.trouble})`);
    add("path", { d: `M${from} ${y}H${to}m${back} -3.5l${-back} 3.5l${back} 3.5`, class: row.trouble ? "failed" : "arrow" });
    caption(text, (from + to) / 2, y - 5, row.trouble && "failed", right);
  });
  element("messages-span").textContent = shown.length
    ? `From ${clock(shown[0].at, 0.001)} to ${clock(shown.at(-1).at, 0.001)}${run.hosts && `, among ${run.hosts} only`}`
    : "There are none to show.";
  element("earlier").disabled = firstShown === 0;
  element("later").disabled = firstShown + SHOWN >= sequence.length;
}

element("earlier").onclick = () => showFrom(firstShown - SHOWN + AFTER);
element("later").onclick = () => showFrom(firstShown + SHOWN - AFTER);
element("routine").onchange = () => showMessagesAt(moment);
addEventListener("resize", () => showFrom(firstShown));
showMessagesAt(moment);
