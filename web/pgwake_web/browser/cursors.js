// Comparing cursors, which a shared connection needs: its subscriptions may be at different places.

/** @typedef {{queue: string, epoch: string, position: number, mark: number, text: string}} Place */

/** @param {string} name A stream or a pattern. */
export function queueOf(name) {
  return name.includes(":") ? name.split(":", 1)[0] : "default";
}

/** @param {string} pattern @param {string} stream */
export function matches(pattern, stream) {
  if (!pattern.endsWith("*")) return pattern === stream;
  return queueOf(pattern) === queueOf(stream) && stream.startsWith(pattern.slice(0, -1));
}

/** @param {string} cursor @returns {Place[]} */
function placesOf(cursor) {
  return cursor.split("~").flatMap((text) => {
    const [queue, epoch, position, mark] = text.split(".");
    return mark
      ? [{ queue, epoch, position: Number(position), mark: parseInt(mark, 16), text }]
      : [];
  });
}

/** Marks order places across a restore too, which positions do not. @param {Place} a @param {Place} b */
function isLater(a, b) {
  return a.mark > b.mark || (a.epoch === b.epoch && a.position > b.position);
}

/** Whether `cursor` is past `other` in a queue that both cover, or in `queue`.
 * @param {string} cursor @param {string} other @param {string} [queue] */
export function isPast(cursor, other, queue) {
  const others = placesOf(other).filter((place) => !queue || place.queue === queue);
  return placesOf(cursor).some((a) => others.some((b) => a.queue === b.queue && isLater(a, b)));
}

/** `cursor`, moved up to `id` in each queue where that is later. @param {string} cursor @param {string} id */
export function advanced(cursor, id) {
  const reached = placesOf(id);
  return placesOf(cursor)
    .map((own) => (reached.find((it) => it.queue === own.queue && isLater(it, own)) ?? own).text)
    .join("~");
}

/** The earliest place in each queue. @param {string[]} cursors */
export function earliest(cursors) {
  /** @type {Map<string, Place>} */
  const first = new Map();
  for (const place of cursors.flatMap(placesOf)) {
    const other = first.get(place.queue);
    if (!other || isLater(other, place)) first.set(place.queue, place);
  }
  return [...first.values()].map((place) => place.text).join("~");
}
