// Keeps all of a page at the version that it was opened at, and offers to move on when the store has.
import { address, element, fetchJson, filters, here, link, show, updateAddress } from "./dom.js";

const CHECK_INTERVAL = 30_000; // milliseconds between checks for a newer version
const version = Number(document.body.dataset.version);
const newest = Number(document.body.dataset.newest);
const offer = document.getElementById("newer");

/** The filters, with the version that each of the page's requests names. An empty store has none. */
export const pinnedFilters = { as_of: version || null, ...filters };

/** In an address, `seen` becomes the filter `as_of` only if the store has moved on. */
const seen = filters.as_of || !version ? null : version;
export const pinnedLink = (path, parameters) => link(path, { ...parameters, seen });
export const pinnedHere = (changes) => here({ ...changes, seen });

let checking; // the check that is under way

/** Resolves to false if the page is being opened again, since a purge has changed its version too. */
export function versionStillHolds() {
  if (!offer) return Promise.resolve(true);
  // The panels report a store that is down.
  checking ??= fetchJson(address("/api/versions", { offset: newest, limit: 10_000 })).then(handleNewVersions, () => true).finally(() => (checking = null));
  return checking;
}

/** `reply` lists the versions that were made since the page opened. */
function handleNewVersions(reply) {
  if (reply.rows.some(({ purged }) => purged)) {
    location.replace(pinnedHere());
    return false;
  }
  if (reply.version !== newest && version === newest) {
    const stays = version ? `This page stays at version ${version}. ` : "";
    const moveOn = (event) => (event.currentTarget.href = here({ as_of: null })); // sorting changes the address
    const words = `The store is now at version ${reply.version}. ${stays}`;
    if (offer.firstChild?.textContent !== words) show(offer, words, element("a", { href: here({ as_of: null }), click: moveOn }, "Move on to the newest"), ".");
  }
  return true;
}

export function watchVersion() {
  if (new URLSearchParams(location.search).has("seen")) updateAddress({ seen: null });
  if (!offer) return;
  for (const tab of seen ? document.querySelectorAll("#content .tabs a, #readings a") : []) {
    const url = new URL(tab.href);
    url.searchParams.set("seen", seen);
    tab.href = url;
  }
  const check = () => document.hidden || versionStillHolds();
  document.addEventListener("visibilitychange", check);
  addEventListener("focus", check);
  setInterval(check, CHECK_INTERVAL);
}
