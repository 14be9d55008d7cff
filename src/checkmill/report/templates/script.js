"use strict";
// The pages work without this. It describes the run under the pointer or the arrow keys, and opens it.
const tip = document.getElementById("tip");
const cursor = Object.assign(document.createElement("div"), { className: "cursor" });
const tipsOf = new WeakMap();
let current = null;

function tips(figure) {
  if (!tipsOf.has(figure)) tipsOf.set(figure, JSON.parse(figure.dataset.tips));
  return tipsOf.get(figure);
}

function hide() {
  current = null;
  cursor.remove();
  tip.replaceChildren();
}

function show(figure, slot, y) {
  const all = tips(figure);
  if (!all[slot]) return hide();
  const tracks = figure.querySelectorAll(".track");
  const [top, bottom, box] = [tracks[0], tracks[tracks.length - 1], figure].map((each) => each.getBoundingClientRect());
  const width = top.width / all.length;
  const x = top.left + slot * width;
  const place = { left: x - box.left, top: top.top - box.top, width, height: bottom.bottom - top.top };
  for (const name in place) cursor.style[name] = `${place[name]}px`;
  figure.append(cursor);

  const date = Object.assign(document.createElement("strong"), { textContent: all[slot][0].replace("T", " ") });
  tip.replaceChildren(date, all[slot][1]);
  const after = x + width + 12;
  const left = after + tip.offsetWidth < document.documentElement.clientWidth ? after : x - 12 - tip.offsetWidth;
  tip.style.left = `${Math.max(left, 4) + scrollX}px`;
  tip.style.top = `${Math.max((y ?? top.top) + 8, 8) + scrollY}px`;
  current = { figure, slot };
}

function open() {
  const { figure, slot } = current;
  if (figure.dataset.runs) location.assign(figure.dataset.runs + encodeURIComponent(tips(figure)[slot][0]));
}

function point(event) {
  const figure = event.target.closest("[data-tips]");
  if (!figure || event.target.closest("a")) return hide();
  const track = figure.querySelector(".track").getBoundingClientRect();
  show(figure, Math.floor(((event.clientX - track.left) / track.width) * tips(figure).length), event.clientY);
}

let opensOnClick = false;
addEventListener("pointermove", (event) => event.pointerType === "touch" || point(event));
addEventListener("pointerdown", (event) => {
  // A finger cannot hover, so its first tap only describes.
  const before = current;
  point(event);
  opensOnClick = event.pointerType !== "touch" || before?.slot === current?.slot;
});
addEventListener("click", (event) => current?.figure.contains(event.target) && opensOnClick && open());
addEventListener("focusout", (event) => event.target === current?.figure && hide());

addEventListener("keydown", (event) => {
  const figure = event.target;
  if (event.key === "Escape") return hide();
  if (!figure.dataset?.tips || event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === "Enter" && current?.figure === figure) return open();
  const slots = tips(figure).flatMap((each, slot) => (each ? [slot] : []));
  const last = slots.length - 1;
  const at = current?.figure === figure ? slots.indexOf(current.slot) : last + 1;
  const to = { ArrowLeft: at - 1, ArrowRight: at + 1, PageUp: at - 7, PageDown: at + 7, Home: 0, End: last }[event.key];
  if (to === undefined) return;
  event.preventDefault();
  show(figure, slots[Math.min(Math.max(to, 0), last)]);
});

function arrive() {
  hide();
  const page = document.getElementById(location.hash.slice(1));
  document.getElementById("left-out").hidden = Boolean(page) || !location.hash.includes("/");
  document.title = `${(page ?? document).querySelector("h1")?.textContent} · Checkmill`;
}
addEventListener("hashchange", arrive);
arrive();
