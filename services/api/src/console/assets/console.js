// Keyboard shortcuts, and the overview's refresh. Every page works without this.

const REFRESH_MS = 2000;

/** @param {KeyboardEvent} event */
function press(event) {
  const focused = event.target;
  if (focused instanceof HTMLElement && focused.matches("input:not([type=checkbox]), textarea")) {
    if (event.key === "Escape") focused.blur();
    return;
  }
  // A key that is held down must not decide pairs that no one has seen.
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const control = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (control instanceof HTMLElement) {
    event.preventDefault();
    control.focus();
    control.click();
  }
}

/** @param {Element} live */
async function refresh(live) {
  if (!document.hidden && !live.contains(document.activeElement)) {
    const text = await fetch(location.href).then((reply) => reply.text(), () => "");
    const fresh = new DOMParser().parseFromString(text, "text/html").querySelector("[data-live]");
    if (fresh) live.replaceChildren(...fresh.children);
    live.classList.toggle("stale", !fresh);
  }
  setTimeout(() => refresh(live), REFRESH_MS);
}

document.addEventListener("keydown", press);
document.querySelector("[data-back]")?.addEventListener("click", (event) => {
  if (history.length > 1) {
    event.preventDefault();
    history.back();
  }
});
const live = document.querySelector("[data-live]");
if (live) setTimeout(() => refresh(live), REFRESH_MS);
