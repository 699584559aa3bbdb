// Keeps the page current, and copies commands. A refresh changes only what differs, so that the focus, a selection,
// open folds and whatever is scrolled all stay as they are.
const REFRESH_MS = 10000;
const main = document.querySelector("main");
const stale = document.getElementById("stale");
const said = document.getElementById("said");
let freshAt = new Date();

// A command is known by its text, so that a button in focus never comes to copy another.
function keyOf(node) {
  return node.id || node.dataset?.command || `${node.nodeName} ${node.className}`;
}

function isInUse(node) {
  return node.contains(document.activeElement) || node.contains(getSelection().anchorNode);
}

function update(shown, fresh) {
  if (shown.isEqualNode(fresh)) return shown;
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    shown.nodeValue = fresh.nodeValue;
    return shown;
  }
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue;
    if (fresh.hasAttribute(name)) shown.setAttribute(name, fresh.getAttribute(name));
    else shown.removeAttribute(name);
  }
  const unused = new Map();
  for (const node of [...shown.childNodes].reverse()) {
    if (!unused.has(keyOf(node))) unused.set(keyOf(node), []);
    unused.get(keyOf(node)).push(node);
  }
  const wanted = [...fresh.childNodes].map((node) => {
    const old = unused.get(keyOf(node))?.pop();
    return old ? update(old, node) : node;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  arrange(shown, wanted);
  return shown;
}

// A node that is moved loses its focus and its scrolling, so text goes around elements, and those around one in use.
function arrange(parent, wanted) {
  let next = parent.firstChild;
  for (const node of wanted) {
    const isAhead = next && node.parentNode === parent && next.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING;
    const followsText = isAhead && next.nextElementSibling === node && next.nodeType !== Node.ELEMENT_NODE;
    if (node === next || followsText || (isAhead && isInUse(node))) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

async function refresh() {
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(2 * REFRESH_MS) });
    if (!response.ok) throw new Error(response.statusText);
    update(main, new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main"));
    freshAt = new Date();
    stale.textContent = "";
  } catch {
    // Written once, since a screen reader announces each change.
    stale.textContent ||= `The archive does not answer. This page is from ${freshAt.toLocaleTimeString()}.`;
  }
}

function isDue() {
  return !document.hidden && main.hasAttribute("data-refreshes");
}

async function keepRefreshing() {
  if (isDue()) await refresh();
  setTimeout(keepRefreshing, REFRESH_MS);
}

async function copy(holder) {
  try {
    await navigator.clipboard.writeText(holder.dataset.command);
    said.textContent = `Copied: ${holder.dataset.command}`;
  } catch {
    getSelection().selectAllChildren(holder.querySelector("code"));
    said.textContent = "The browser does not let the page copy. The command is selected for you to copy.";
  }
  clearTimeout(said.timer);
  said.timer = setTimeout(() => (said.textContent = ""), 4000);
}

setTimeout(keepRefreshing, REFRESH_MS);
document.addEventListener("visibilitychange", () => isDue() && refresh());
document.addEventListener("click", ({ target }) => target.matches(".copy") && copy(target.parentNode));
// After Back, a browser would show what was last typed, over the figures of the filters in the URL.
addEventListener("pageshow", ({ persisted }) => {
  if (persisted) document.querySelector("form")?.reset();
  if (persisted && isDue()) refresh();
});
// Where the filters would fill the screen, they are folded.
const narrow = matchMedia("(max-width: 860px)");
narrow.onchange = () => document.getElementById("filters")?.toggleAttribute("open", !narrow.matches);
narrow.onchange();
