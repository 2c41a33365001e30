// The open run, tab and node are kept in the URL, after the #, so that links and Back work.

export const route = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export function link(place) {
  return `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value))}`;
}

export const linkToNode = (node) => link({ ...route(), node });

export function go(change) {
  location.hash = link({ ...route(), ...change });
}
