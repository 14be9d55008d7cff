// The period, the owner and the status are kept in the URL. The server applies them; in a file, this does.
const isFile = "file" in document.body.dataset;
const CHOICES = ["from", "to", "owner", "status"];
const PHRASES = { i: "incomplete", e: "could not be judged", w: "warned", m: "muted" };
const whole = new WeakMap();

function chosen() {
  return new URLSearchParams(isFile ? location.hash.split("?")[1] : location.search);
}

function withQuery(start, entries) {
  const query = String(new URLSearchParams(entries.filter(([, value]) => value)));
  return query ? `${start}?${query}` : start;
}

function choosing(changes) {
  const kept = [...chosen()].filter(([name]) => ["job", "id", ...CHOICES].includes(name));
  const start = isFile ? `#${document.querySelector(".shown").id}` : location.pathname;
  return withQuery(start, Object.entries({ ...Object.fromEntries(kept), ...changes }));
}

// The owner stays chosen, and so does the period within a job.
function carrying(href) {
  if (!isFile) return href;
  const names = href === "#jobs" ? ["owner"] : ["from", "to", "owner"];
  return withQuery(href, names.map((name) => [name, chosen().get(name)]));
}

function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const name in attributes) node.setAttribute(name, attributes[name]);
  node.textContent = text;
  return node;
}

function each(root, selector, change) {
  root.querySelectorAll(selector).forEach(change);
}

function filter(page, owner, status) {
  const holds = (row, state) => {
    const facets = read(row, "facets");
    return Object.hasOwn(facets, owner) && (!state || facets[owner].includes(state));
  };
  const rows = [...page.querySelectorAll(".counted")];
  each(page, "[data-facets]", (row) => (row.hidden = !holds(row, status)));
  each(page, ".nothing", (note) => (note.hidden = rows.some((row) => !row.hidden)));
  each(page, "[aria-label=Status] small", (number) => {
    number.textContent = rows.filter((row) => holds(row, read(number, "set").status)).length.toLocaleString("en");
  });
}

// As `Scale` in charts.py: from a value to its distance from the top, and some round numbers.
function scaleOf(values, bounds) {
  const [numbers, ends] = [values, bounds].map((all) => all.filter(Number.isFinite));
  const extremes = (all) => [Math.min, Math.max].map((pick) => all.reduce((one, other) => pick(one, other)));
  let [low, high] = extremes(numbers.length ? numbers : ends.length ? ends : [0]);
  const reach = 6 * (high - low) || Infinity;
  [low, high] = extremes([low, high, ...ends.filter((end) => end >= low - reach && end <= high + reach)]);
  const spread = high - low > 1e-12 * Math.abs(high) ? 0 : Math.abs(high) / 10 || 1;
  [low, high] = [low - spread, high + spread];
  const power = 10 ** Math.floor(Math.log10((high - low) / 5.2));
  const step = power * [1, 2, 5, 10].find((factor) => power * factor >= (high - low) / 5.2);
  const ticks = [0, 1, 2, 3, 4, 5].map((n) => (Math.ceil(low / step) + n) * step).filter((tick) => tick <= high);
  return { ticks, y: (value) => Math.min(Math.max(60 + (880 * (high - value)) / (high - low), 0), 1000) || 0 };
}

function redraw(plot, first, count) {
  const points = read(plot, "points").slice(first, first + count).map((text, place) => {
    const [value, lower, upper, state] = (text ?? "NaN").split(" ");
    return { slot: first + place, value: Number(value), lower: Number(lower || NaN), upper: Number(upper || NaN), state };
  });
  const { ticks, y } = scaleOf(points.map((at) => at.value), points.flatMap((at) => [at.lower, at.upper]));
  const paths = { line: "", band: "", bound: "" };
  const dots = [];
  points.forEach(({ slot, value, lower, upper, state }, place) => {
    const [top, bottom] = [isNaN(upper) ? 0 : y(upper), isNaN(lower) ? 1000 : y(lower)];
    if (!isNaN(value)) paths.line += `${isNaN(points[place - 1]?.value) ? "M" : "L"}${slot} ${y(value)}h0`;
    if (!isNaN(lower) || !isNaN(upper)) paths.band += `M${slot} ${top}h1V${bottom}h-1z`;
    for (const edge of [top, bottom]) if (edge % 1000) paths.bound += `M${slot} ${edge}h1`;
    if (!state && (isNaN(value) || count > 60)) return;
    const [cx, cy] = [(100 * (place + 0.5)) / count, isNaN(value) ? 100 : y(value) / 10];
    dots.push(shape("circle", { class: state || "passed", cx: `${cx}%`, cy: `${cy}%`, r: state ? 4 : 2.5 }));
  });
  for (const name in paths) plot.querySelector(`.${name}`).setAttribute("d", paths[name]);
  plot.querySelector(".dots").replaceChildren(...dots);
  const notation = Math.max(...ticks.map(Math.abs)) < 1e4 ? "standard" : "compact";
  const grid = ticks.flatMap((tick) => {
    const [at, label] = [`${y(tick) / 10}%`, (tick + 0).toLocaleString("en", { notation, maximumSignificantDigits: 10 })];
    return [shape("line", { x2: "100%", y1: at, y2: at }), shape("text", { x: -8, y: at }, label)];
  });
  plot.querySelector(".grid").replaceChildren(...grid);
}

function respark(svg, first, count) {
  const values = read(svg, "values").slice(first, first + count).map((text) => Number(text ?? NaN));
  const { y } = scaleOf(values, []);
  const known = values.flatMap((value, place) => (isNaN(value) ? [] : [`${(100 * place) / (count - 1 || 1)} ${y(value) / 10}`]));
  svg.firstChild.setAttribute("d", known.length ? `M${known.join(" ")}h0` : "");
}

function relabel(axis, keys) {
  const isHourly = keys.at(-1).slice(0, 10) === keys[0].slice(0, 10);
  const format = { timeZone: "UTC", month: "short", ...(keys.length > 400 ? { year: "numeric" } : { day: "numeric" }) };
  const labels = [];
  keys.forEach((key, place) => {
    if (!key || place - (labels.at(-1)?.place ?? -Infinity) < keys.length / 10) return;
    const text = isHourly && key[10] ? key.slice(11, 16) : new Date(key.slice(0, 10)).toLocaleDateString("en-GB", format);
    if (text !== labels.at(-1)?.text) labels.push({ place, text });
  });
  axis.replaceChildren(...labels.map(({ place, text }) => shape("text", { x: `${(100 * (place + 0.5)) / keys.length}%`, y: 14 }, text)));
}

function retell(figure, slots) {
  const counts = read(figure, "worst");
  let [stretch, worst] = [null, null];
  for (const slot of slots) {
    stretch = counts[slot] ? { slot: stretch?.slot ?? slot, runs: (stretch?.runs ?? 0) + 1, sum: (stretch?.sum ?? 0) + counts[slot] } : null;
    if (stretch && stretch.sum >= (worst?.sum ?? 0)) worst = stretch;
  }
  const [value, detail] = figure.querySelectorAll("dd");
  const textContent = worst && read(figure, "dates")[worst.slot].replace("T", " ");
  value.replaceChildren(worst ? make("a", { textContent, href: runLink(figure, worst.slot) }) : "None");
  detail.textContent = worst ? `${counted(worst.sum, "failure")} in ${counted(worst.runs, "run")}${worst.runs > 1 ? " in a row" : ""}` : "";
}

function narrow(page, from, to) {
  const holds = (key) => key && key.slice(0, 10) >= from && key.slice(0, 10) <= to;
  const keys = read(page, "dates");
  const slots = keys.flatMap((key, slot) => (holds(key) ? [slot] : []));
  page.querySelector(".no-runs").hidden = slots.length > 0;
  page.querySelector(".history").hidden = slots.length === 0;
  if (!slots.length) return;
  const [first, count] = (page.view = [slots[0], slots.at(-1) - slots[0] + 1]);
  const letters = (node) => [...node.closest("[data-letters]").dataset.letters.slice(first, first + count)];
  const matching = (node, pattern) => letters(node).filter((letter) => letter.match(pattern)).length;
  page.style.setProperty("--slots", count);
  page.classList.add("narrowed");
  page.classList.toggle("separate", count <= 100);
  each(page, ".strip, .plot > svg, .bars > [viewBox]", (svg) => {
    svg.setAttribute("viewBox", `${first} 0 ${count} ${svg.viewBox.baseVal.height}`);
  });
  each(page, "[data-slot]", (marker) => {
    const place = marker.dataset.slot - first;
    place >= 0 && place < count ? marker.setAttribute("x", `${(100 * (place + 0.5)) / count}%`) : marker.remove();
  });
  each(page, ".plot", (plot) => redraw(plot, first, count));
  each(page, "[data-values]", (svg) => respark(svg, first, count));
  each(page, ".axis", (axis) => relabel(axis, keys.slice(first, first + count)));
  each(page, "[data-worst]", (figure) => retell(figure, slots));
  each(page, "[data-day]", (row) => (row.hidden ||= !holds(row.dataset.day)));
  each(page, "[data-span]", (node) => (node.textContent = [first, slots.at(-1)].map((at) => keys[at].slice(0, 10)).join(" to ")));
  each(page, "[data-count]", (node) => (node.textContent = matching(node, node.dataset.count).toLocaleString("en")));
  each(page, "[data-tally]", (node) => {
    const found = Object.keys(PHRASES).filter((letter) => matching(node, letter));
    node.textContent = (found.length ? "and " : "") + found.map((letter) => `${matching(node, letter)} ${PHRASES[letter]}`).join(", ");
  });
  each(page, "[data-rank]", (node) => {
    const texts = slots.map((slot) => read(node, "points")[slot]?.split(" ")[0]).filter((text) => !isNaN(text));
    const at = node.dataset.rank * (texts.sort((one, other) => one - other).length - 1);
    const [below, above] = [texts[Math.floor(at)], texts[Math.ceil(at)]];
    const mean = below / 2 + above / 2;
    node.textContent = below === above ? (below ?? "–") : Number(Math.abs(mean) < 1e4 ? mean.toPrecision(6) : mean.toFixed(2));
  });
}

// A page that was narrowed is first put back as it was written.
function apply(page) {
  const now = Object.fromEntries(CHOICES.map((name) => [name, chosen().get(name) ?? ""]));
  if (whole.has(page)) page.replaceChildren(...whole.get(page).cloneNode(true).childNodes);
  whole.delete(page);
  page.view = null;
  page.className = "page shown";
  if (Object.values(now).some(Boolean)) {
    whole.set(page, page.cloneNode(true));
    each(page, "a[href^='#']", (link) => link.setAttribute("href", carrying(link.getAttribute("href"))));
    filter(page, now.owner, now.status);
    if ((now.from || now.to) && page.querySelector(".history")) narrow(page, now.from, now.to || "9999");
    each(page, ".dated", (card) => (card.hidden = !card.querySelector("[data-day]:not([hidden])")));
  }
  each(page, ".controls [name]", (field) => {
    const option = [...(field.options ?? [])].find((one) => decodeURIComponent(one.value) === now.owner);
    if (field.options && !option) field.append(make("option", { textContent: now.owner, value: encodeURIComponent(now.owner) }));
    field.value = field.options ? (option ?? field.lastChild).value : now[field.name];
  });
  each(page, "[data-set]", (chip) => {
    const changes = read(chip, "set");
    chip.href = choosing(changes);
    chip.ariaCurrent = Object.keys(changes).every((name) => now[name] === changes[name]) ? "true" : null;
  });
}

function arrive() {
  hide();
  const [id, query] = location.hash.slice(1).split("?");
  const target = document.getElementById(id)?.closest(".page");
  const [before, page] = [document.querySelector(".shown"), target ?? document.querySelector(".page")];
  document.getElementById("left-out").hidden = Boolean(target) || !isFile || !id.includes("/");
  document.title = `${page?.querySelector("h1").textContent} · Checkmill`;
  if (!page) return;
  before?.classList.remove("shown");
  page.classList.add("shown");
  const focused = before === page ? [...page.querySelectorAll(".controls *")].indexOf(document.activeElement) : -1;
  const scrolled = scrollY;
  if (isFile) apply(page);
  each(page, ".controls, .controls form", (part) => (part.hidden = false));
  page.querySelectorAll(".controls *")[focused]?.focus({ preventScroll: true });
  if (target && (id !== page.id || (query && before !== page))) document.getElementById(id).scrollIntoView();
  else if (before === page) scrollTo(0, scrolled);
}

function choose(changes) {
  if (!isFile) return location.assign(choosing(changes));
  history.pushState(null, "", choosing(changes));
  arrive();
}

addEventListener("submit", (event) => {
  event.preventDefault();
  const [from, to] = [event.target.elements.from.value, event.target.elements.to.value];
  choose(to && to < from ? { from: to, to: from } : { from, to });
});
addEventListener("change", ({ target }) => target.name === "owner" && choose({ owner: decodeURIComponent(target.value) }));
addEventListener("click", (event) => {
  const chip = event.target.closest("[data-set]");
  if (!chip || !isFile || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  choose(read(chip, "set"));
});
addEventListener("hashchange", arrive);
arrive();
