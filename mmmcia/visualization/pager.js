// Finding and stepping through a long list. Only the page in view is ever drawn.

const byId = (id) => document.getElementById(id);
const readJson = (script) => JSON.parse(script.textContent);

// Strings among the children become text nodes, so no name is ever read as markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

// Single keys that work anywhere but in a field.
function onKeys(actions) {
  addEventListener("keydown", (event) => {
    const command = event.metaKey || event.ctrlKey !== event.altKey; // both together are AltGr
    if (command || event.target.matches("input, select") || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  });
}

// Each item has a `name`, a `note` for the index, and its `place` in the input. `draw` gets a page's items.
class Pager {
  static INDEX_LENGTH = 2000; // longer menus open slowly, so the index is a window on the list

  constructor(items, perPage, draw) {
    Object.assign(this, { items, perPage, draw });
    byId("find").oninput = byId("order").onchange = () => this.filter();
    byId("find").onkeydown = (event) => {
      if (event.key === "Enter") byId("next").focus(); // out of the field, to where the keys work
    };
    byId("index").onchange = (event) => this.go(Number(event.target.value));
    const step = (pages) => () => {
      const start = this.start + pages * perPage;
      if (start < this.found.length) this.go(Math.max(0, start));
    };
    byId("previous").onclick = step(-1);
    byId("next").onclick = step(1);
    onKeys({ "[": step(-1), "]": step(1), "/": () => byId("find").focus() });
    this.filter();
  }

  filter() {
    const plain = (text) => text.normalize().toLowerCase();
    const wanted = plain(byId("find").value.trim());
    const found = this.items.filter((item) => plain(`${item.name} ${item.keywords ?? ""}`).includes(wanted));
    if (byId("order").selectedIndex) found.sort((a, b) => a.place - b.place);
    // Scene 12 goes ahead of scene 112, and a/1.jpg ahead of a/11.jpg.
    const whole = (item) => `/${plain(item.name)}`.endsWith(`/${wanted}`);
    this.found = wanted ? [...found.filter(whole), ...found.filter((item) => !whole(item))] : found;
    this.indexStart = null;
    this.go(0);
  }

  go(start) {
    this.start = start;
    const page = this.found.slice(start, start + this.perPage);
    const first = start - (start % Pager.INDEX_LENGTH);
    if (first !== this.indexStart) {
      const listed = this.found.slice(first, first + Pager.INDEX_LENGTH);
      byId("index").replaceChildren(...listed.map((item, n) => new Option(`${item.name} · ${item.note}`, first + n)));
      this.indexStart = first;
    }
    byId("index").value = start;
    byId("previous").ariaDisabled = start === 0; // not `disabled`, which would drop the keyboard's focus
    byId("next").ariaDisabled = start + this.perPage >= this.found.length;
    const count = (number) => number.toLocaleString("en");
    const span = count(start + 1) + (page.length > 1 ? `–${count(start + page.length)}` : "");
    byId("extent").textContent = page.length ? `${span} of ${count(this.found.length)}` : "none found";
    this.draw(page);
    const top = document.querySelector("header").getBoundingClientRect().bottom;
    if (top < 0) scrollBy(0, top);
  }
}
