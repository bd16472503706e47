// Elements are built, never parsed from markup, so a user's text can only ever be text.

function fill(node, properties, children) {
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== null && value !== undefined) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

export const h = (tag, properties = {}, ...children) => fill(document.createElement(tag), properties, children);

export const svg = (tag, properties = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);

export const number = (value) => value.toLocaleString("en-US");

export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export const baseName = (path) => path.split(/[\\/]/).pop();

export const clip = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

export const message = (text) => h("div", { class: "message" }, text);

/** Adds a view to a cell's output, in a shadow root that keeps its style sheet to itself. */
export function attach(output, css, view) {
  // The notebook's own shortcuts, such as dd, must not fire while someone types here.
  const host = h("div", { class: "wb-live", "data-lm-suppress-shortcuts": "true", style: "width:100%" });
  host.attachShadow({ mode: "open" }).append(h("style", {}, css), view);
  output.append(host);
}

/** A button that stays pressed. */
export function toggle(label, pressed, onChange) {
  const button = h("button", { class: "chip", "aria-pressed": pressed }, label);
  button.addEventListener("click", () => {
    pressed = !pressed;
    button.setAttribute("aria-pressed", pressed);
    onChange(pressed);
  });
  return button;
}

/** The properties that make an element work as a button, from the keyboard too. */
export const pressable = (action) => ({
  tabindex: 0,
  role: "button",
  onclick: action,
  onkeydown(event) {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    action(event);
  },
});

/** A click handler that acts once on an answer, after a double click or after more clicks while the kernel is busy. */
export function oncePerAnswer(ask, act) {
  let latest = null;
  return async (event) => {
    if (event.detail > 1) return;
    latest = event;
    const answer = await ask();
    if (event === latest) await act(answer);
  };
}

const ICONS = {
  copy: "M5.5 5.5h8v8h-8zM3.5 10.5h-1v-8h8v1",
  download: "M8 2v8M4.5 7 8 10.5 11.5 7M2.5 13.5h11",
  expand: "M9.5 2.5h4v4M6.5 13.5h-4v-4M13.5 2.5 9 7M2.5 13.5 7 9",
};

export const iconButton = (icon, title, onclick) =>
  h(
    "button",
    { class: "icon", title, "aria-label": title, onclick },
    svg("svg", { viewBox: "0 0 16 16" }, svg("path", { d: ICONS[icon] })),
  );

export const legend = (names, prefix) =>
  h(
    "div",
    { class: "legend" },
    names.map((name) => h("span", {}, h("i", { class: `swatch ${prefix}-${name.replace(" ", "-")}` }), name)),
  );

export async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // A server that is reached over plain HTTP has only the older way.
  const area = document.body.appendChild(h("textarea", { style: "position:fixed;opacity:0" }, text));
  area.select();
  const copied = document.execCommand("copy");
  area.remove();
  if (!copied) throw new Error("The browser did not allow copying.");
}

export function download(name, text) {
  const url = URL.createObjectURL(new Blob([text], { type: "text/plain" }));
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 10_000);
}
