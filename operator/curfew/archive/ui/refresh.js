// Keeps the page current, with what is open left open, and says so when it cannot.
let hasWaited = false;

async function refresh() {
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(20000) });
    if (!response.ok) throw new Error(response.statusText);
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
    const shown = document.querySelector("main");
    const folds = fresh.querySelectorAll("details");
    shown.querySelectorAll("details").forEach((fold, index) => folds[index]?.toggleAttribute("open", fold.open));
    // A selection is a command that is about to be copied, or else forgotten: it puts off one refresh.
    const isSelecting = !getSelection().isCollapsed && !hasWaited;
    if (!isSelecting) shown.replaceWith(fresh);
    hasWaited = isSelecting;
    document.getElementById("stale").hidden = true;
  } catch {
    document.getElementById("stale").hidden = false;
  }
}

async function keepRefreshing() {
  if (!document.hidden) await refresh();
  setTimeout(keepRefreshing, 10000);
}

setTimeout(keepRefreshing, 10000);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
