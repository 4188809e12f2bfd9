// The address holds all that a view shows, so that reloading, going back and sharing a link work.

export function readAddress() {
  const [path, query] = location.hash.slice(1).split("?");
  const [section, name] = path.split("/");
  const state = Object.fromEntries([...new URLSearchParams(query)].map(([key, text]) => [key, JSON.parse(text)]));
  return { section, name, state };
}

// `state` may have the `request`, its `form`, the fields still from the `example`, and a `search`
// for a target. It also says which answers show: a bound's (`run`, with its `curve`), the search's
// (`solved`), or that of a `job`, whose own request serves if there is no other, and which may have
// been `edited` since. `use` is the place of a use case, and `file` a reference to start from.
export function addressOf({ family, name }, state = {}) {
  const given = Object.entries(state).filter(([, value]) => value !== undefined);
  const query = new URLSearchParams(given.map(([key, value]) => [key, JSON.stringify(value)]));
  return `#${family}/${name}${given.length ? `?${query}` : ""}`;
}
