// One scene at a time. Pointing at a box lights up its object in every view, and choosing it keeps it lit.

const { items, colours, doubtfulUnder } = readJson(byId("items"));
const main = document.querySelector("main");
const CROP_HEIGHT = 64;
let boxes = []; // of the scene in view
let toCheck = []; // those that are wrong, missed or doubtful, worst first
let chosen = null;

const unpack = (columns) =>
  columns.corners.map((_, n) => Object.fromEntries(Object.entries(columns).map(([name, all]) => [name, all?.[n]])));

function judge(box) {
  if (box.object === undefined) return { kind: "missed", rank: 1, why: "missed", text: "missed" };
  if (box.correction) {
    const text = `${box.object}→${box.correction}`;
    return { kind: "mistake", rank: 0, why: `wrong: ${text}`, text };
  }
  if (box.confidence >= doubtfulUnder) return { kind: "", rank: 3, why: "", text: `${box.object}` };
  return { kind: "doubtful", rank: 2, why: "doubtful", text: `${box.object}? ${box.confidence.toFixed(2)}` };
}

const worstFirst = (a, b) => a.rank - b.rank || a.confidence - b.confidence || 0;

function drawView(view) {
  const picture = view.picture === null ? null : readPicture(view.picture);
  const size = picture?.size ?? view.size;
  const image = picture ? drawPicture(picture) : element("p", "absent");
  const frame = element("div", "frame", image);
  frame.style.setProperty("--ratio", size[0] / size[1]);
  image.onload = () => chosen && light(chosen);
  for (const box of [...unpack(view.boxes), ...unpack(view.missed)]) {
    // Corners are inclusive, so a box ends at the far edge of its last pixel.
    const shares = box.corners.map((pixel, n) => Math.max(0, Math.min(1, (pixel + (n > 1)) / size[n % 2])));
    const [left, top, right, bottom] = shares;
    Object.assign(box, judge(box), { shares, frame, image, size, camera: view.camera });
    box.outline = element("div", `box ${box.kind}`);
    box.outline.style.inset = [top, 1 - right, 1 - bottom, left].map((share) => `${100 * share}%`).join(" ");
    // Smaller boxes lie on top, so that a box inside another can be pointed at.
    box.outline.style.zIndex = Math.round(1e6 * (1 - (right - left) * (bottom - top)));
    box.tag = element("b", `tag ${box.kind}`, box.text);
    for (const part of [box.outline, box.tag]) part.style.setProperty("--colour", colours[box.object] ?? "#fff");
    box.outline.box = box;
    frame.append(box.outline, box.tag);
    boxes.push(box);
  }
  const caption = element("figcaption", "", "camera ", element("bdi", "camera", view.camera));
  if (picture?.file) caption.append(" · ", drawFileName(picture));
  return element("figure", "", caption, frame);
}

function drawRow(box) {
  const cells = [box.row, box.camera, box.object, box.confidence, box.why];
  box.line = element("tr", box.kind, ...cells.map((cell) => element("td", "", `${cell ?? "–"}`)));
  box.line.box = box;
  return box.line;
}

function drawScene([item]) {
  boxes = [];
  byId("scene").textContent = item?.name ?? "";
  const counts = Object.entries(item?.counts ?? {});
  main.querySelector(".facts").textContent = counts.map(([name, count]) => `${name}: ${count}`).join(" · ");
  const views = item ? readJson(item.script) : [];
  const grid = main.querySelector(".views");
  grid.style.setProperty("--columns", Math.ceil(Math.sqrt(views.length)) || 1);
  grid.replaceChildren(...views.map(drawView));
  toCheck = boxes.filter((box) => box.kind).sort(worstFirst);
  main.querySelector("tbody").replaceChildren(...toCheck.map(drawRow));
  byId("to-check").hidden = !toCheck.length;
  placeAllTags();
  choose(null);
}

function placeAllTags() {
  for (const frame of main.querySelectorAll(".frame")) {
    placeTags(frame, boxes.filter((box) => box.frame === frame).sort(worstFirst));
  }
}

// A box cut from its picture, so that an object's views can be compared when they are screens apart.
function drawCrop(box) {
  const [left, top, right, bottom] = box.shares;
  const ratio = ((right - left) * box.size[0]) / ((bottom - top) * box.size[1]) || 1;
  const canvas = element("canvas", box.kind);
  canvas.height = CROP_HEIGHT;
  canvas.width = CROP_HEIGHT * Math.max(0.25, Math.min(2, ratio));
  const { naturalWidth: width, naturalHeight: height } = box.image;
  const part = [left * width, top * height, (right - left) * width, (bottom - top) * height];
  canvas.getContext("2d").drawImage(box.image, ...part, 0, 0, canvas.width, canvas.height);
  canvas.title = `camera ${box.camera}`;
  canvas.onclick = () => choose(box, true);
  return canvas;
}

function light(target) {
  // A missed box has no object, so it shows with the boxes of its label.
  const joins = (box) => (target.kind === "missed" ? box.label && box.label === target.label : box.object === target.object);
  const lit = new Set(target ? boxes.filter((box) => box === target || joins(box)) : []);
  for (const box of boxes) {
    for (const part of [box.outline, box.tag]) part.classList.toggle("lit", lit.has(box));
    for (const part of [box.outline, box.line]) part?.classList.toggle("current", box === target);
  }
  main.classList.toggle("pointed", Boolean(target));
  const facts = ["row", "camera", "object", "confidence", "label", "class"]
    .filter((name) => (target?.[name] ?? "") !== "")
    .map((name) => `${name} ${target[name]}`);
  document.querySelector("output").textContent = target
    ? [...facts, target.why].filter(Boolean).join(" · ")
    : "Point at a box or tap it to see its object in every view.";
  byId("crops").replaceChildren(...[...lit].filter((box) => box.image.naturalWidth).map(drawCrop));
}

function choose(box, reveal = false) {
  chosen = box ?? null;
  light(chosen);
  if (!reveal || !chosen) return;
  for (const part of [chosen.frame, chosen.outline]) part.scrollIntoView({ block: "nearest" });
  const list = byId("to-check");
  const below = (chosen.line?.offsetTop ?? list.scrollTop) - list.scrollTop;
  if (below < 0 || below > list.clientHeight / 2) list.scrollTop += below - list.clientHeight / 4;
}

// The next (1) or previous (-1) box to check, in a later or earlier scene if this one has no more.
function stepToCheck(step) {
  const at = toCheck.indexOf(chosen);
  const next = at < 0 && step > 0 ? toCheck[0] : toCheck[at + step];
  if (next) return choose(next, true);
  for (let place = pager.start + step; pager.found[place]; place += step) {
    const { doubtful, wrong, missed } = pager.found[place].counts;
    if (doubtful || wrong || missed) {
      pager.go(place);
      return choose(toCheck.at(step > 0 ? 0 : -1), true);
    }
  }
  choose(null);
  document.querySelector("output").textContent = `No ${step > 0 ? "more" : "earlier"} boxes to check.`;
}

const stepBox = (step) => choose(boxes.at(chosen ? (boxes.indexOf(chosen) + step) % boxes.length : 0), true);
const boxAt = (event) => event.target.closest(".box, tr")?.box;

main.onpointerover = (event) => light(boxAt(event) ?? chosen);
main.onpointerleave = () => light(chosen);
main.onclick = (event) => choose(boxAt(event), event.target.matches("td"));
byId("previous-box").onclick = () => stepToCheck(-1);
byId("next-box").onclick = () => stepToCheck(1);
onKeys({
  n: () => stepToCheck(1),
  p: () => stepToCheck(-1),
  ArrowRight: () => stepBox(1),
  ArrowLeft: () => stepBox(-1),
  Escape: () => choose(null),
});
new ResizeObserver(placeAllTags).observe(main);
addEventListener("resize", placeAllTags);

[...byId("scenes").children].forEach((script, index) => {
  const item = Object.assign(items[index], { script });
  const faults = ["wrong", "missed", "doubtful"].filter((name) => item.counts[name]);
  item.note = faults.map((name) => `${item.counts[name]} ${name}`).join(", ") || "nothing to check";
});
const pager = new Pager(items, 1, drawScene);
