// Shortening long ids, so that what tells one from the others stays in sight.

/** A word with the punctuation after it. A long one, such as a hash, is taken in pieces. */
const ID_WORD = /[\p{L}\p{N}]{1,14}[^\p{L}\p{N}]{0,3}|[^]/gu;

/** Leaves words out of `id` until it `fits`. Those nearest to where it differs from the `sorted` ids go last. */
function shortenId(id, sorted, fits) {
  if (fits(id)) return id;
  const words = [...id.matchAll(ID_WORD)].map((match) => ({ text: match[0], start: match.index }));
  const forks = forkOffsets(id, sorted).map((offset) => words.findLastIndex(({ start }) => start <= offset));
  // A number means little without the word before it.
  const from = (fork, at) => (at === fork - 1 && /^\d/.test(words[fork].text) ? 0.5 : Math.abs(at - fork));
  const distance = (at) => Math.min(words.length, ...forks.map((fork) => from(fork, at)));
  const byWorth = [...words.keys()].sort((a, b) => distance(a) - distance(b) || b - a);
  const kept = new Set();
  const shortened = () => words.map(({ text }, at) => (kept.has(at) ? text : "…")).join("").replace(/…+/g, "…");
  for (const at of byWorth) {
    kept.add(at);
    if (fits(shortened())) continue;
    kept.delete(at);
    if (distance(at) > 0) break;
  }
  return shortened();
}

/** The offsets at which another id first differs from this one: the forks on its path through a trie. */
function forkOffsets(id, sorted) {
  const offsets = [];
  let low = 0;
  let high = sorted.length - 1;
  for (let at = 0; at < id.length && low < high; at++) {
    const before = high - low;
    while (low < high && sorted[low][at] !== id[at]) low++;
    while (low < high && sorted[high][at] !== id[at]) high--;
    if (high - low < before) offsets.push(at);
  }
  return offsets;
}

const textRuler = document.createElement("canvas").getContext("2d");

/** A test of whether a text in bold fits this many pixels. */
function fitsWidth(pixels) {
  const { fontSize, fontFamily } = getComputedStyle(document.body);
  textRuler.font = `600 ${fontSize} ${fontFamily}`;
  return (text) => textRuler.measureText(visible(text)).width <= pixels;
}
