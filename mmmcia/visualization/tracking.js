"use strict";
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const colours = new Map(data.tracks.map((track) => [track.id, track.colour]));
const [SIDE, TRAIL, STALE, PAGE] = [720, 4, 1, 50]; // pixels, seconds, seconds, tracks
const along = (time) => (100 * (time - data.start)) / (data.end - data.start || 1);
const percent = (share) => `${Math.round(100 * share)}%`;
let [chosen, listed, playing] = [null, PAGE, 0];

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const canvases = new Map(data.maps.map(([number, cameras]) => {
  const canvas = make("canvas", { width: SIDE, height: SIDE });
  byId("maps").append(make("figure", {}, make("figcaption", {}, `From above: ${cameras.join(", ")}`), canvas));
  return [number, canvas.getContext("2d")];
}));
byId("maps").style.setProperty("--across", Math.ceil(Math.sqrt(data.maps.length)) || 1);

function stroke(pen, times, points, from, to) {
  pen.beginPath();
  for (let n = from; n < to; n++) {
    pen[n > from && times[n] - times[n - 1] < TRAIL ? "lineTo" : "moveTo"](SIDE * points[n][0], SIDE * points[n][1]);
  }
  pen.stroke();
}

function draw() {
  const now = byId("time").valueAsNumber;
  byId("clock").value = `${now.toFixed(1)} s`;
  byId("tracks").style.setProperty("--now", `${along(now)}%`);
  for (const pen of canvases.values()) pen.clearRect(0, 0, SIDE, SIDE);
  for (const [id, map, times, points] of data.paths) {
    const pen = canvases.get(map);
    Object.assign(pen, { strokeStyle: colours.get(id), fillStyle: colours.get(id), font: "bold 24px system-ui" });
    if (id === chosen) stroke(Object.assign(pen, { globalAlpha: 0.6, lineWidth: 1.5 }), times, points, 0, times.length);
    if (times[0] > now + 0.02 || times.at(-1) < now - STALE) continue;
    const last = times.findLastIndex((time) => time <= now + 0.02);
    if (times[last] < now - STALE) continue;
    Object.assign(pen, { globalAlpha: chosen === null || id === chosen ? 1 : 0.45, lineWidth: 4 });
    stroke(pen, times, points, times.findIndex((time) => time >= now - TRAIL), last + 1);
    const [x, y] = points[last].map((share) => SIDE * share);
    pen.beginPath();
    pen.arc(x, y, 9, 0, 2 * Math.PI);
    pen.fill();
    pen.fillText(id, Math.min(x + 12, SIDE - 40), Math.max(y - 8, 22));
  }
}

function choose(id, time) {
  chosen = id;
  byId("time").value = time;
  for (const card of byId("tracks").children) card.classList.toggle("chosen", card.dataset.id === String(id));
  draw();
}

function crop(tag, box) {
  const picture = box.crop ? [make("img", { src: box.crop, alt: "" })] : [];
  return make(tag, { className: "crop" }, ...picture, `${box.camera}\nframe ${box.frame}`);
}

function trackCard(track) {
  const [start, end] = [Math.min(...track.bars.map((bar) => bar[1])), Math.max(...track.bars.map((bar) => bar[2]))];
  const name = make("button", { className: "id", onclick: () => choose(chosen === track.id ? null : track.id, start) }, track.id);
  name.style.background = track.colour;
  const facts = [track.class, `${start.toFixed(1)} to ${end.toFixed(1)} s`, `${track.boxes} boxes (${track.added} added)`, `confidence ${percent(track.confidence)}`];
  const timeline = make("div", { className: "timeline" }, ...track.bars.map(([camera, from, to]) => {
    const bar = make("i", { title: `${data.cameras[camera]}: ${from} to ${to} s` });
    Object.assign(bar.style, { top: `${1 + 7 * camera}px`, left: `${0.995 * along(from)}%`, width: `${0.995 * (along(to) - along(from))}%`, background: track.colour });
    return bar;
  }));
  timeline.style.height = `${7 * data.cameras.length}px`;
  timeline.onclick = (event) => {
    const { left, width } = timeline.getBoundingClientRect();
    choose(track.id, data.start + ((event.clientX - left) / width) * (data.end - data.start));
  };
  const crops = track.crops.map((box) => Object.assign(crop("button", box), { onclick: () => choose(track.id, box.time) }));
  const card = make("section", { className: "track" }, name, make("span", { className: "facts" }, facts.filter(Boolean).join(" · ")), timeline, make("div", { className: "crops" }, ...crops));
  card.dataset.id = track.id;
  card.classList.toggle("chosen", track.id === chosen);
  return card;
}

function list() {
  const [text, key] = [byId("find").value.trim().toLowerCase(), byId("order").value];
  const found = data.tracks.filter((track) => String(track.id) === text || track.class.toLowerCase().includes(text));
  byId("tracks").replaceChildren(...found.sort((a, b) => a[key] - b[key]).slice(0, listed).map(trackCard));
  Object.assign(byId("more"), { hidden: found.length <= listed, textContent: `Show more (${found.length - listed} left)` });
}

function play() {
  cancelAnimationFrame(playing);
  byId("play").textContent = playing ? "Play" : "Pause";
  if (playing) return void (playing = 0);
  if (byId("time").valueAsNumber >= data.end - 0.01) byId("time").value = data.start;
  let before = performance.now();
  playing = requestAnimationFrame(function advance() {
    byId("time").valueAsNumber += (performance.now() - before) / 1000;
    before = performance.now();
    draw();
    if (byId("time").valueAsNumber >= data.end - 0.01) play();
    else playing = requestAnimationFrame(advance);
  });
}

byId("joins").append(...data.joins.map((join) => make(
  "button",
  { className: "join", onclick: () => choose(join.track, join.boxes[1].time) },
  `Track ${join.track}: `,
  make("b", {}, percent(join.probability)),
  make("span", { className: "crops" }, ...join.boxes.map((box) => crop("span", box))),
)));
byId("time").oninput = draw;
byId("play").onclick = play;
byId("find").oninput = byId("order").onchange = () => { listed = PAGE; list(); };
byId("more").onclick = () => { listed += PAGE; list(); };
list();
draw();
