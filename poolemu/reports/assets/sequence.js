// The messages around one moment, as a sequence diagram. Each is five numbers: time, sender, receiver, name, fate.
const SHOWN = 26, AFTER = 6, STEP = 21, MARGIN = 84;
const ROUTINE = /^(UPDATE_|ALIVE|QUERY_STARTD_PVT_ADS)/;
const everyMessage = [];
for (let i = 0; i < run.messages.length; i += 5) {
  const [source, destination, name, fate] = run.messages.slice(i + 1, i + 5).map((n) => words[n]);
  const message = { at: run.messages[i], source, destination, name, fate }, last = everyMessage.at(-1);
  // Several shadows or starters of one host often say the same in the same millisecond.
  if (last && Object.keys(message).every((key) => message[key] === last[key])) last.copies++;
  else everyMessage.push({ ...message, copies: 1 });
}
let sequence = [], firstShown = 0, moment = run.focus;

function add(tag, attributes, text = "") {
  const svg = element("sequence"), node = document.createElementNS(svg.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  svg.append(node);
}

function showMessagesAt(t) {
  moment = t;
  const all = element("routine").checked;
  const notices = run.faults.map((fault) => ({ at: fault.start, kind: "fault", name: `${fault.label}: ${fault.what}` }));
  if (run.violation) notices.push({ at: run.violation.at, kind: "violation", name: `${run.violation.label} broke` });
  const messages = everyMessage.filter((m) => all || m.fate !== "delivered" || !ROUTINE.test(m.name));
  sequence = [...messages, ...notices].sort((a, b) => a.at - b.at);
  const next = sequence.findIndex((row) => row.at > t + 0.0005);
  showFrom((next < 0 ? sequence.length : next) + AFTER - SHOWN);
}

function showFrom(first) {
  firstShown = Math.max(0, Math.min(first, sequence.length - SHOWN));
  const rows = sequence.slice(firstShown, firstShown + SHOWN), svg = element("sequence");
  const order = ["tool", "collector", "negotiator", "master", "schedd", "shadow", "startd", "starter"];
  const rank = (party) => order.indexOf(party.split(" ")[0]);
  const parties = [...new Set(rows.flatMap((row) => (row.kind ? [] : [row.source, row.destination])))];
  parties.sort((a, b) => rank(a) - rank(b) || a.localeCompare(b, "en", { numeric: true }));
  const gap = Math.max((svg.parentNode.clientWidth - MARGIN) / Math.max(parties.length, 1), 110);
  const x = (party) => MARGIN + (parties.indexOf(party) + 0.5) * gap;
  const right = MARGIN + gap * Math.max(parties.length, 1), bottom = 46 + rows.length * STEP;
  svg.replaceChildren();
  svg.setAttribute("width", Math.floor(right));
  svg.setAttribute("height", bottom);
  for (const party of parties) {
    const [daemon, ...host] = party.split(" ");
    add("path", { d: `M${x(party)} 34V${bottom}`, class: "lifeline" });
    add("text", { x: x(party), y: 13, class: "daemon" }, daemon);
    add("text", { x: x(party), y: 27, class: "quiet" }, host.join(" "));
  }
  rows.forEach((row, n) => {
    const y = 56 + n * STEP;
    add("text", { x: 0, y: y + 3, class: "quiet start" }, `${row.at.toFixed(3)} s`);
    if (row.kind) {
      add("path", { d: `M${MARGIN} ${y}H${right}`, class: row.kind });
      add("text", { x: (MARGIN + right) / 2, y: y - 4, class: row.kind }, row.name);
      return;
    }
    const from = x(row.source), to = x(row.destination), back = to > from ? -6 : 6;
    const failed = row.fate !== "delivered";
    const text = row.name + (row.copies > 1 ? ` × ${row.copies}` : "") + (failed ? ` (${row.fate})` : "");
    add("path", { d: `M${from} ${y}H${to}m${back} -3.5l${-back} 3.5l${back} 3.5`, class: failed ? "failed" : "arrow" });
    add("text", { x: (from + to) / 2, y: y - 5, class: failed ? "failed" : "" }, text);
  });
  element("messages-span").textContent = rows.length
    ? `From ${clock(rows[0].at)} to ${clock(rows.at(-1).at)}${run.hosts && `, among ${run.hosts} only`}`
    : "There are none to show.";
  element("earlier").disabled = firstShown === 0;
  element("later").disabled = firstShown + SHOWN >= sequence.length;
}

element("earlier").onclick = () => showFrom(firstShown - SHOWN + AFTER);
element("later").onclick = () => showFrom(firstShown + SHOWN - AFTER);
element("routine").onchange = () => showMessagesAt(moment);
addEventListener("resize", () => showFrom(firstShown));
showMessagesAt(moment);
