// Follows the links of heat-map cells. On the live site, also opens links without reloading, and fetches downloads.

const isLive = !document.body.classList.contains("zhner");
const pushState = history.pushState.bind(history);
let scrollObserver;

// Streamlit renders the view of the current URL on every popstate event.
function renderCurrentUrl() {
  dispatchEvent(new PopStateEvent("popstate"));
}

// Streamlit inserts a view piece by piece, so the anchor is kept in view until the user takes over.
function scrollToAnchor(anchor) {
  const scroll = () => document.getElementById(anchor)?.scrollIntoView();
  scrollObserver = new MutationObserver(scroll);
  scrollObserver.observe(document.body, { childList: true, subtree: true });
  scroll();
}

function openUrl(href) {
  const url = new URL(href, location);
  if (!isLive) return location.assign(url);
  scrollObserver?.disconnect();
  if (url.hash) scrollToAnchor(url.hash.slice(1));
  else if (url.pathname !== location.pathname) document.querySelector(".zhner header")?.scrollIntoView({ block: "end" });
  url.hash = "";
  if (url.href !== location.href) pushState({}, "", url);
  renderCurrentUrl();
}

async function downloadFile(link) {
  // A text box sends its content to the server only on Enter or blur, so the URL may not have it yet.
  const url = new URL(link.href);
  for (const input of document.querySelectorAll("[class*=st-key-text-] input")) {
    const key = input.closest("[class*=st-key-text-]").className.match(/st-key-text-(\S+)/)[1];
    url.searchParams.set(key, input.value);
  }
  const row = link.parentElement;
  delete row.dataset.error;
  link.ariaBusy = "true";
  const response = await fetch(url).catch(() => new Response(row.dataset.offlineMessage, { status: 503 }));
  const content = await response.blob();
  link.ariaBusy = null;
  if (!response.ok) return (row.dataset.error = await content.text());
  const fileLink = Object.assign(document.createElement("a"), { href: URL.createObjectURL(content), download: link.download });
  fileLink.click();
  URL.revokeObjectURL(fileLink.href);
  document.activeElement.blur();
}

function hasModifier(event) {
  return event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
}

function getCellUrl({ points: [point] }) {
  return point.data.meta?.urls?.[point.pointIndex[0]][point.pointIndex[1]];
}

function openCell(data) {
  const url = getCellUrl(data);
  if (url) hasModifier(data.event) ? open(url) : openUrl(url);
}

function markLinkedCell(data) {
  data.event.target.style.cursor = getCellUrl(data) ? "pointer" : "";
}

// Plotly's events do not bubble, and a figure may be replaced at any time, so its listeners are added on approach.
addEventListener("pointerover", (event) => {
  const plot = event.target.closest?.(".js-plotly-plot");
  for (const [name, listener] of Object.entries({ plotly_click: openCell, plotly_hover: markLinkedCell })) {
    plot?.removeListener?.(name, listener);
    plot?.on?.(name, listener);
  }
});

if (isLive) {
  // Streamlit adds a history entry for a page that arrives after the user has left it, as on two quick presses of Back.
  history.pushState = (state, title, url) => new URL(url, location).pathname === location.pathname && pushState(state, title, url);
  addEventListener("click", (event) => {
    const link = event.target.closest?.(".zhner a[href]");
    if (!link || link.origin !== location.origin || hasModifier(event)) return;
    event.preventDefault();
    link.download ? downloadFile(link) : openUrl(link.href);
  });
  // Leaving a text box renders the page again, which would move a download button before the click completes.
  addEventListener("mousedown", (event) => event.target.closest?.(".zhner a[download]") && event.preventDefault());
  for (const name of ["wheel", "pointerdown", "keydown"]) addEventListener(name, () => scrollObserver?.disconnect(), true);
  // A restarted server knows none of the widgets on screen until it has rendered them.
  addEventListener("message", (event) => {
    if (event.source === window && event.data?.type === "WEBSOCKET_CONNECTED") renderCurrentUrl();
  });
  if (location.hash) {
    scrollToAnchor(location.hash.slice(1));
    history.replaceState({}, "", location.pathname + location.search);
  }
}
