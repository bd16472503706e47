// A watched expression's heat map, with a slider for the visits to its line. Python draws each picture.
import { attach, h, number } from "../dom.js";

const HINT = "Point at a cell for its value.";

export async function mount(element, css, send) {
  const { heading, visits, first } = await send({ ask: "overview" });
  const slider = h("input", { type: "range", min: 0, max: visits - 1, value: first, "aria-label": "Visit", oninput: show });
  const [position, caption, picture] = [h("output"), h("div", { class: "caption" }), h("div", { class: "picture" })];
  const readout = h("div", { class: "readout" }, HINT);
  let shown = null; // the answer that is drawn, with its visit
  let isAsking = false;

  /** Asks for one visit at a time, so that a drag skips those that it has already passed. */
  async function show() {
    position.textContent = `${number(slider.valueAsNumber)} of 0 to ${number(visits - 1)}`;
    if (isAsking) return;
    isAsking = true;
    try {
      while (shown?.visit !== slider.valueAsNumber) {
        const visit = slider.valueAsNumber;
        shown = { visit, ...(await send({ ask: "visit", visit })) };
        picture.innerHTML = shown.picture;
        picture.dataset.visit = visit;
        caption.textContent = shown.caption;
        readout.textContent = HINT;
      }
    } catch (error) {
      readout.textContent = error.message;
    } finally {
      isAsking = false;
    }
  }

  picture.addEventListener("pointermove", ({ target, offsetX, offsetY }) => {
    if (target === picture) return;
    const [column, row] = [offsetX, offsetY].map((offset) => Math.floor(offset / shown.cell));
    readout.textContent = (column < shown.columns && shown.labels[row * shown.columns + column]) || HINT;
  });

  await show();
  const controls = visits > 1 && h("label", {}, "Visit", slider, position);
  const view = h("div", { class: "watch" }, h("pre", {}, heading), controls, caption, picture, readout);
  attach(element, css, view);
}
