// Two versions side by side. Python escapes and marks up the rows, as it does for the page that it saves.
import { attach, h, toggle } from "../dom.js";

const NEAR_END_PX = 600;

function marked(tag, properties, markup) {
  const node = h(tag, properties);
  node.innerHTML = markup;
  return node;
}

export async function mount(element, css, send) {
  const view = new DiffView((ask, about) => send({ ask, about }));
  await view.start();
  attach(element, css, view.element);
}

class DiffView {
  element = h("div", { class: "diff live" });
  #kernel = 0;
  #source = 0;
  #pane = null;
  #whole = false;
  #next = null; // the first row that is not here yet
  #loading = null;
  #epoch = 0; // rises with each change of listing
  #current = null; // the change that was last gone to

  constructor(ask) {
    this.ask = ask;
  }

  async start() {
    const { heading, columns, kernels, sources } = await this.ask("overview");
    Object.assign(this, { kernels, sources });
    this.list = kernels.map(({ name, status, findings }, index) =>
      h(
        "tr",
        { onclick: () => this.#choose(index) },
        h("td", { class: status }, status),
        h("th", {}, h("button", {}, name)),
        marked("td", {}, findings),
      ),
    );
    this.tabs = h("span", { class: "tabs" });
    this.tally = h("span", { class: "tally" });
    this.rows = h("tbody");
    const files = sources.map((name) => h("option", {}, name));
    this.files = h("select", { "aria-label": "File", onchange: () => this.#show("source", this.files.selectedIndex) }, files);
    const whole = toggle("Whole listing", false, (pressed) => {
      this.#whole = pressed;
      this.#show(this.#pane);
    });
    const jump = (title, step) => h("button", { class: "chip", onclick: () => this.#jump(step) }, title);
    const widths = [0, 1].flatMap(() => [h("col", { class: "number" }), h("col")]);
    const onscroll = ({ target }) =>
      target.scrollHeight - target.scrollTop - target.clientHeight < NEAR_END_PX && this.#more();
    const table = h("table", { class: "code" }, widths, marked("thead", {}, columns), this.rows);
    this.scroller = h("div", { class: "scroller", tabindex: 0, onscroll }, table);
    const bar = h("nav", {}, this.tabs, this.files, this.tally, jump("Previous", -1), jump("Next", 1), whole);
    this.listing = h("div", {}, bar, this.scroller);
    const list = kernels.length > 0 && h("div", { class: "list" }, h("table", { class: "kernels" }, this.list));
    this.element.append(marked("header", {}, heading), list || "", this.listing);
    await this.#choose(0);
  }

  #choose(index) {
    this.#kernel = index;
    this.list.forEach((row, at) => row.classList.toggle("chosen", at === index && this.list.length > 1));
    const source = this.sources.length ? [{ key: "source", title: "Source", same: false }] : [];
    const panes = [...source, ...(this.kernels[index]?.panes ?? [])];
    this.tabs.replaceChildren(
      ...panes.map(({ key, title, same }) =>
        h("button", { class: "tab", "data-pane": key, onclick: () => this.#show(key) }, same ? `${title} (same)` : title),
      ),
    );
    this.listing.hidden = !panes.length;
    const changed = panes.filter(({ same }) => !same).map(({ key }) => key);
    return panes.length && this.#show(changed.includes(this.#pane) ? this.#pane : (changed.at(-1) ?? panes[0].key));
  }

  #show(pane, source = this.#source) {
    [this.#pane, this.#source, this.#next, this.#loading, this.#current] = [pane, source, 0, null, null];
    this.#epoch += 1;
    this.files.hidden = pane !== "source" || this.sources.length < 2;
    for (const tab of this.tabs.children) tab.setAttribute("aria-pressed", tab.dataset.pane === pane);
    return this.#more();
  }

  #more() {
    if (this.#next !== null) this.#loading ??= this.#load(this.#epoch, this.#next);
    return this.#loading;
  }

  async #load(epoch, first) {
    this.element.ariaBusy = true;
    const index = this.#pane === "source" ? this.#source : this.#kernel;
    const answer = await this.ask("rows", { pane: this.#pane, index, whole: this.#whole, first }).catch((error) => error);
    if (epoch !== this.#epoch) return;
    if (first === 0) {
      this.rows.replaceChildren();
      this.scroller.scrollTop = 0;
    }
    if (answer instanceof Error) this.tally.textContent = answer.message;
    else {
      this.rows.insertAdjacentHTML("beforeend", answer.rows);
      this.tally.innerHTML = answer.tally;
    }
    [this.#next, this.#loading] = [answer.next ?? null, null];
    this.element.ariaBusy = false;
  }

  async #jump(step) {
    const starts = [...this.rows.querySelectorAll(".change:not(.change + .change)")];
    const target = starts[starts.indexOf(this.#current) + step];
    if (target) {
      this.#current?.classList.remove("current");
      (this.#current = target).classList.add("current");
      this.scroller.scrollTop = target.offsetTop - this.scroller.clientHeight / 3;
    } else if (step > 0 && this.#next !== null) {
      await this.#more();
      await this.#jump(step);
    }
  }
}
