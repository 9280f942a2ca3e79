// Keeps a changing page from misleading a finger or the keyboard.

import { button } from "./dom.js";

const SETTLE_MS = 1000; // Longer than a double tap, or than a finger takes to land
/** @type {WeakMap<Element, number>} */
const timers = new WeakMap();
/** @type {WeakMap<Element, string>} */
const places = new WeakMap();
/** @type {EventTarget | null} Where the latest press began, unless that was disabled then */
let pressed = null;
/** @type {HTMLElement[]} The element that had the focus last, and its ancestors */
let focusPath = [];
let pageHeight = 0;

/** Disables a button for a moment. @param {Element} element */
export function hold(element) {
  element.ariaDisabled = "true";
  clearTimeout(timers.get(element));
  timers.set(
    element,
    setTimeout(() => (element.ariaDisabled = null), SETTLE_MS),
  );
}

/**
 * A button that decides something. It is held whenever it has just appeared or moved, since a finger
 * may be on its way to whatever was there before.
 * @param {string} className @param {string} label @param {() => unknown} act
 */
export function guarded(className, label, act) {
  // A click with no `detail` comes from the keyboard. Any other must have begun on this same button.
  return button(`${className} guarded`, label, (event) => (!event.detail || pressed === event.target) && act());
}

/** Scrolls to an element and gives it the focus. @param {HTMLElement} element */
export function goTo(element) {
  element.tabIndex = -1;
  element.focus({ preventScroll: true });
  element.scrollIntoView({ block: "nearest" });
  document.querySelectorAll(".guarded").forEach(hold);
}

function holdMoved() {
  const buttons = document.querySelectorAll(".guarded");
  if (!buttons.length) return;
  const shrank = document.body.offsetHeight < pageHeight; // The browser may then have scrolled.
  pageHeight = document.body.offsetHeight;
  for (const element of buttons) {
    const { left, top } = element.getBoundingClientRect();
    const place = `${Math.round(left)} ${Math.round(top + scrollY)}`;
    if (shrank || places.get(element) !== place) hold(element);
    places.set(element, place);
  }
}

// If the focused element has gone, the focus goes to the same link, or else to what held the element.
function rescueFocus() {
  const [last] = focusPath;
  const nearest = focusPath.find((element) => element.getClientRects().length > 0);
  if (!nearest || nearest === last) return;
  const address = last.getAttribute("href");
  const twin = [...nearest.querySelectorAll("a")].find((one) => one.getAttribute("href") === address);
  if (!twin && nearest.tabIndex < 0) nearest.tabIndex = -1;
  (twin ?? nearest).focus({ preventScroll: true });
}

addEventListener("pointerdown", ({ target }) => {
  pressed = target instanceof Element && target.ariaDisabled !== "true" ? target : null;
});
addEventListener("focusin", (event) => (focusPath = event.composedPath().filter((one) => one instanceof HTMLElement)));
new ResizeObserver(holdMoved).observe(document.body);
new MutationObserver(() => {
  holdMoved();
  rescueFocus();
}).observe(document.body, { subtree: true, childList: true, attributeFilter: ["hidden"] });
