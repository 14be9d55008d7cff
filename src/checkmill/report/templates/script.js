"use strict";
// The pages can be read without this. It describes the run under the pointer or the arrow keys, and opens it.
const tip = document.getElementById("tip");
const cursor = make("div", { className: "cursor" });
const WORDS = { failed: "Failed", error: "Could not be judged", warned: "Warning", muted: "Muted" };
const MARKS = { i: "Marked as an incident", n: "Marked as normal" };
const FINGER = 24;
const parsed = new WeakMap();
let current = null;

function make(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

// The JSON in the nearest data attribute of this name.
function read(node, name) {
  const holder = node.closest(`[data-${name}]`);
  if (!holder) return null;
  if (!parsed.has(holder)) parsed.set(holder, {});
  return (parsed.get(holder)[name] ??= JSON.parse(holder.dataset[name]));
}

// The first slot that is in view, and how many are.
function view(node) {
  return node.closest(".page").view ?? [0, read(node, "dates").length];
}

function describe(figure, slot) {
  const mark = MARKS[figure.closest("[data-marks]")?.dataset.marks[slot]];
  const text = read(figure, figure.dataset.tips ? "tips" : "points")[slot];
  let lines = [text ?? "No result"];
  if (text && !figure.dataset.tips) {
    const [value, lower, upper, state] = text.split(" ");
    const both = lower === upper ? `exactly ${lower}` : `${lower} to ${upper}`;
    const allowed = lower && upper ? both : lower ? `from ${lower}` : upper && `up to ${upper}`;
    lines = [value, allowed && `allowed: ${allowed}`, WORDS[state]];
  }
  return [...lines, mark].filter(Boolean).join("\n");
}

function hide() {
  current = null;
  cursor.remove();
  tip.replaceChildren();
}

function show(figure, slot, y, isTouch) {
  const [first, count] = view(figure);
  const key = read(figure, "dates")[slot];
  if (!key || slot < first || slot >= first + count) return hide();
  const tracks = [...figure.querySelectorAll(".track")].filter((each) => !each.closest("[hidden]"));
  const [top, bottom, box] = [tracks[0], tracks.at(-1), figure].map((each) => each.getBoundingClientRect());
  const width = top.width / count;
  const x = top.left + (slot - first) * width;
  const place = { left: x - box.left, top: top.top - box.top, width, height: bottom.bottom - top.top };
  for (const name in place) cursor.style[name] = `${place[name]}px`;
  figure.append(cursor);

  current = { figure, slot, y, isTouch, width };
  tip.replaceChildren(make("strong", { textContent: key.replace("T", " ") }), describe(figure, slot));
  if (isTouch) tip.append(stepper(figure));
  const after = x + width + 12;
  const left = after + tip.offsetWidth < document.documentElement.clientWidth ? after : x - 12 - tip.offsetWidth;
  tip.style.left = `${Math.max(left, 4) + scrollX}px`;
  tip.style.top = `${Math.max((y ?? top.top) + (isTouch ? 2 * FINGER : 8), 8) + scrollY}px`;
}

// A finger covers a month of a year's chart, so the day is then found with buttons.
function stepper(figure) {
  const buttons = make("nav");
  const button = (textContent, ariaLabel, onclick) => buttons.append(make("button", { textContent, ariaLabel, onclick }));
  button("‹", "Earlier run", () => move(figure, (at) => at - 1));
  if (figure.dataset.runs) button("Open", "Open the run", open);
  button("›", "Later run", () => move(figure, (at) => at + 1));
  return buttons;
}

function move(figure, to) {
  const [first, count] = view(figure);
  const slots = read(figure, "dates").flatMap((key, slot) => (key && slot >= first && slot < first + count ? [slot] : []));
  const from = current?.figure === figure ? current : {};
  const place = to(from.figure ? slots.indexOf(from.slot) : slots.length);
  show(figure, slots[Math.min(Math.max(place, 0), slots.length - 1)], from.y, from.isTouch);
}

function runLink(node, slot) {
  return carrying(node.dataset.runs + encodeURIComponent(read(node, "dates")[slot]));
}

function open() {
  if (current.figure.dataset.runs) location.assign(runLink(current.figure, current.slot));
}

function point(event) {
  const figure = event.target.closest("[data-explore]");
  if (!figure || event.target.closest("a")) return hide();
  const track = figure.querySelector(".track").getBoundingClientRect();
  const [first, count] = view(figure);
  const slot = first + Math.floor(((event.clientX - track.left) / track.width) * count);
  show(figure, slot, event.clientY, event.pointerType === "touch");
}

let opensOnClick = false;
let tappedAt = 0;
addEventListener("pointermove", (event) => event.pointerType === "touch" || point(event));
addEventListener("pointercancel", hide);
addEventListener("pointerdown", (event) => {
  if (tip.contains(event.target)) return event.preventDefault();
  // A finger cannot hover, so its first tap only describes. Its second never lands on quite the same spot.
  const before = current?.figure.contains(event.target) ? current : null;
  const isNear = before?.isTouch && before.width < FINGER && Math.abs(event.clientX - tappedAt) < FINGER;
  if (!isNear) point(event);
  tappedAt = event.clientX;
  opensOnClick = event.pointerType !== "touch" || (before && before.slot === current?.slot);
});
addEventListener("click", (event) => {
  if (!current?.figure.contains(event.target)) return;
  event.preventDefault();
  if (opensOnClick) open();
});
addEventListener("focusout", (event) => event.target === current?.figure && !current.isTouch && hide());

addEventListener("keydown", (event) => {
  const figure = event.target;
  if (event.key === "Escape") return hide();
  if (!figure.matches("[data-explore]") || event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === "Enter" && current?.figure === figure) return open();
  const by = { ArrowLeft: -1, ArrowRight: 1, PageUp: -7, PageDown: 7, Home: -Infinity, End: Infinity }[event.key];
  if (!by) return;
  event.preventDefault();
  move(figure, (at) => at + by);
});
