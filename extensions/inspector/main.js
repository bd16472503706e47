// The inspector's frame: tabs, the build's controls and the status line.
import { CodeView } from "./code.js";
import { attach, clip, h, iconButton, message } from "./dom.js";
import { followed } from "./following.js";
import { graph } from "./graph.js";
import { LayoutView } from "./binary/layout.js";
import { mix } from "./mix.js";
import { occupancy } from "./occupancy.js";
import { symbols } from "./symbols.js";

const TABS = { code: "Code", flow: "Control flow", mix: "Mix", occupancy: "Occupancy", symbols: "Symbols" };
const REPORTS = { flow: graph, mix, occupancy, symbols };
const HINTS = {
  code: "Point at a line to follow it. Click to hold it, or use the arrow keys.",
  flow: "Choose a block to see its instructions.",
  mix: "Each instruction counts once, however often it runs. Choose an opcode to find it.",
  occupancy: "The share of a multiprocessor's warps that can be resident. More is not always faster.",
  symbols: "Choose a section to list only its symbols, or a heading to sort.",
};
const SLOW_MS = 5000;
const never = new Promise(() => {});

export function mount(element, css, send, start) {
  const isLayout = start.tab === "layout";
  const app = isLayout ? new LayoutView(send, (ask, symbol) => new App(ask, symbol)) : appFor(send, start);
  // JupyterLab cancels a line break in a cell's output, and with it the change that Enter makes to a field.
  app.element.addEventListener("beforeinput", (event) => event.stopPropagation());
  attach(element, css, app.element);
  if (start.tab && !isLayout) app.open(start.tab);
}

function appFor(send, { symbol, model }) {
  const make = (ask) => new App(ask, symbol);
  return model.get("cell") ? followed(model, send, make) : make(send);
}

class App {
  overview = null;
  dynamicShared = 0;
  #variant = null; // null: as the cell built it
  #tab = null;
  #epoch = 0; // rises with each change of kernel or build
  #waiting = 0;

  constructor(send, symbol) {
    Object.assign(this, { send, symbol: symbol || undefined });
    this.tabs = Object.entries(TABS).map(([tab, title]) => {
      const onclick = () => {
        this.open(tab === this.#tab ? null : tab);
        this.element.scrollIntoView({ block: "nearest" });
      };
      return h("button", { class: "tab", "data-tab": tab, "aria-expanded": false, onclick }, title);
    });
    this.bar = h("nav", { "aria-label": "Inspector" }, h("span", { class: "brand" }, "Inspect"), this.tabs);
    this.element = h("div", { class: "inspector" }, this.bar);
  }

  /** An answer that comes after the kernel or the build has changed is dropped, with all that waited for it. */
  ask = async (ask, about = {}, variant = this.#variant) => {
    const epoch = this.#epoch;
    const slow = setTimeout(
      () => this.tell("Waiting for the kernel.", "It may be busy. If it was restarted, run this cell again."),
      SLOW_MS,
    );
    this.element.ariaBusy = ++this.#waiting > 0;
    try {
      const answer = this.send({ ask, about, variant });
      await answer.catch(() => {});
      return epoch === this.#epoch ? answer : never;
    } finally {
      clearTimeout(slow);
      if (this.status.textContent.startsWith("Waiting for the kernel.")) this.tell("");
      this.element.ariaBusy = --this.#waiting > 0;
    }
  };

  /** An event handler whose failure is shown. */
  guard(action) {
    return (...values) => action(...values).catch((error) => this.#complain(error.message));
  }

  #complain(text) {
    this.problem.textContent = text;
    this.problem.hidden = !text;
  }

  tell(subject, sentence) {
    const hint = !subject && ((this.#tab === "code" && this.code.profiled?.heat.legend()) || HINTS[this.#tab]);
    this.status.replaceChildren(h("b", {}, subject), h("span", {}, sentence || hint));
  }

  /** Shows what an opcode does, beside its element. */
  explain(anchor, mnemonic, meaning) {
    this.tooltip.hidden = !anchor;
    if (!anchor) return;
    this.tooltip.replaceChildren(h("b", {}, mnemonic), meaning?.[1] ?? "There is no description of this opcode yet.");
    const [frame, box] = [this.element.getBoundingClientRect(), anchor.getBoundingClientRect()];
    const above = box.top - frame.top - this.tooltip.offsetHeight - 4;
    const left = Math.min(box.left - frame.left, frame.width - this.tooltip.offsetWidth - 8);
    Object.assign(this.tooltip.style, { left: `${left}px`, top: `${above}px` });
  }

  open = this.guard(async (tab) => {
    this.#tab = tab;
    for (const button of this.tabs) button.ariaExpanded = button.dataset.tab === tab;
    this.element.classList.toggle("open", Boolean(tab));
    if (!tab) return;
    if (!this.code) this.#build();
    if (!this.overview) return this.#load(null);
    this.code.linking.reset();
    await this.#showTab();
  });

  /** Most cells are never opened, so all but the tabs waits until now. */
  #build() {
    this.status = h("div", { class: "status", role: "status" });
    this.code = new CodeView(this);
    this.kernels = h("select", {
      class: "kernels",
      "aria-label": "Kernel",
      onchange: this.guard(() => this.#choose()),
    });
    const onchange = this.guard(() => this.#rebuild());
    const field = (label, placeholder) => h("input", { "aria-label": label, placeholder, spellcheck: false, onchange });
    this.arch = h("select", { "aria-label": "Architecture", onchange });
    this.options = field("Compiler options", "Options, such as -DN=4");
    this.instance = field("Template instance", "");
    this.instance.setAttribute("list", "instances");
    this.suggestions = h("datalist", { id: "instances" });
    this.figures = h("span", { class: "figures" });
    this.hits = h("span", { class: "hits" });
    this.query = h("input", { type: "search", "aria-label": "Search", placeholder: "Search", spellcheck: false });
    this.query.addEventListener("input", () => this.search());
    this.query.addEventListener("keydown", ({ key, shiftKey }) => {
      if (key === "Enter" && this.#tab !== "symbols")
        this.hits.textContent = this.code.linking.nextHit(shiftKey ? -1 : 1);
    });
    this.element.addEventListener("keydown", (event) => {
      if (event.key !== "/" || event.target.matches("input")) return;
      event.preventDefault();
      this.query.select();
    });
    const fill = async () =>
      document.fullscreenElement ? document.exitFullscreen() : this.element.requestFullscreen();
    this.bar.append(
      h("span", { class: "tools" }, this.hits, this.query, iconButton("expand", "Full screen", this.guard(fill))),
    );
    this.problem = h("pre", { class: "problem", role: "alert", hidden: "" });
    this.report = h("div", { class: "side", hidden: "" });
    this.tooltip = h("div", { class: "tooltip", role: "tooltip", hidden: "" });
    this.chips = h("span", { class: "chips" }, this.code.paneToggles, h("i"), this.code.filters);
    this.element.append(
      h("div", { class: "controls" }, this.kernels, this.instance, this.arch, this.options, this.code.countChooser, this.figures),
      this.problem,
      h(
        "div",
        { class: "body" },
        this.report,
        this.code.panes.map((pane) => pane.element),
      ),
      h("footer", {}, this.status, this.chips),
      this.tooltip,
      this.suggestions,
    );
  }

  search() {
    this.code.query = this.query.value.toLowerCase();
    this.hits.textContent = this.report.firstChild?.search?.() ?? this.code.linking.search();
  }

  /** After the cell has been built again. */
  reload = this.guard((variant) => {
    if (variant) [this.options.value, this.instance.value] = [variant.options, variant.instance];
    return this.#load(variant);
  });

  #rebuild() {
    return this.#load({ arch: this.arch.value, options: this.options.value, instance: this.instance.value });
  }

  /** A build that fails leaves the panes as they were. */
  async #load(variant) {
    const before = this.overview;
    let overview;
    try {
      overview = await this.ask("overview", {}, variant);
    } catch (error) {
      if (!before) throw error;
      this.arch.value = before.arch;
      throw new Error(`${error.message}\nThe panes still show the last build, for ${before.arch}.`);
    }
    this.overview = overview;
    this.#variant = variant;
    this.#complain(overview.caveats.join("\n"));
    const { functions, rebuild } = overview;
    const option = (value, text = value) => h("option", { value }, clip(text, 160));
    this.kernels.replaceChildren(
      ...functions.map(({ symbol, name }) => option(symbol, name)),
      option("", "Whole module"),
    );
    const isNewInstance = before?.rebuild && rebuild.variant.instance !== before.rebuild.variant.instance;
    const isThere = this.symbol === null || functions.some(({ symbol }) => symbol === this.symbol);
    this.kernels.value = (isThere && !isNewInstance ? this.symbol : functions[0]?.symbol) ?? "";
    this.arch.replaceChildren(...(rebuild?.architectures ?? [overview.arch]).map((arch) => option(arch)));
    Object.assign(this.arch, { value: overview.arch, disabled: !rebuild, hidden: !overview.arch });
    this.options.hidden = !rebuild;
    this.instance.hidden = !rebuild?.templates.length;
    if (rebuild) {
      // An --arch among the options has moved to the list.
      if (variant?.arch !== overview.arch) this.options.value = rebuild.variant.options;
      if (!variant?.instance) this.instance.value = rebuild.variant.instance;
      this.suggestions.replaceChildren(...rebuild.suggestions.map((name) => option(name)));
      this.instance.placeholder = `Build ${rebuild.templates[0]?.replace(/>\(.*/, ">")}`;
      this.instance.title = ["Type an instance of a template:", ...rebuild.templates].join("\n");
    }
    await this.#choose();
  }

  async #choose() {
    this.#epoch += 1;
    this.symbol = this.kernels.value || null;
    this.figures.textContent = this.overview.functions.find(({ symbol }) => symbol === this.symbol)?.figures ?? "";
    await Promise.all([this.#showTab(), this.code.load()]);
  }

  async #showTab() {
    const tab = this.#tab;
    this.code.arrange(tab);
    this.chips.hidden = tab === "occupancy" || tab === "symbols";
    this.report.hidden = !REPORTS[tab];
    this.report.replaceChildren(message("Reading…"));
    const report = await REPORTS[tab]?.(this).catch((error) => message(error.message));
    if (tab !== this.#tab) return;
    if (report) this.report.replaceChildren(report);
    this.search();
  }
}
